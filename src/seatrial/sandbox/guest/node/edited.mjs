// Give a module's source with the edits that replace its functions. `load` is a hook for ES modules.
import { realpathSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";

export const settings = JSON.parse(process.env.SEATRIAL_REPLACED);
const names = new Set(Object.keys(settings.edits).map((file) => basename(file)));

export function editsOf(place) {
  const path = String(place).startsWith("file:") ? fileURLToPath(place) : place;
  if (typeof path !== "string" || !names.has(basename(path))) return undefined;
  try {
    return settings.edits[realpathSync(path)];
  } catch {
    return undefined;
  }
}

export function edited(source, edits) {
  const bytes = Buffer.from(source);
  if (bytes.includes("globalThis.__seatrial")) return bytes; // Another hook has read it through ours.
  const parts = [];
  let at = 0;
  for (const [start, end, text] of edits) {
    parts.push(bytes.subarray(at, start), Buffer.from(text));
    at = end;
  }
  return Buffer.concat([...parts, bytes.subarray(at)]);
}

export async function load(url, context, nextLoad) {
  const module = await nextLoad(url, context);
  const edits = module.source && editsOf(url);
  // The offsets do not fit what a `--loader` has compiled. The replacement is then not confirmed.
  const fits = edits && (await readFile(new URL(url))).equals(Buffer.from(module.source));
  return fits ? { ...module, source: edited(module.source, edits) } : module;
}
