// Call the agent's exported function with the task, and send its answer apart from all that it prints.
import { writeSync } from "node:fs";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { encode, post, resultOf, settle, toolPath } from "./gateway.mjs";

const [file, name, answers, backgroundSeconds] = process.argv.splice(2);
const [LOADED, TEXT, DATA, RAISED] = "LTDR";

function write(kind, text = "") {
  const body = Buffer.from(text);
  const frame = Buffer.concat([Buffer.from(kind), Buffer.alloc(8), body]);
  frame.writeBigUInt64LE(BigInt(body.length), 1);
  for (let at = 0; at < frame.length; ) at += writeSync(Number(answers), frame, at);
}

function explain(error) {
  const lines = String(error?.stack ?? "").split("\n");
  const own = lines.find((line) => /^\s+at /.test(line) && !/node:|\/node_modules\/|\/guest\/node\//.test(line));
  const place = own?.match(/([^/\s(]+:\d+):\d+\)?$/)?.[1];
  const advice = error?.code === "ERR_UNKNOWN_FILE_EXTENSION" ? " Run `npm install --save-dev tsx`." : "";
  return String(error) + (place ? ` (${place})` : "") + advice;
}

async function load() {
  if (/\.([cm]?ts|[jt]sx)$/.test(file)) {
    let compiler;
    try {
      compiler = createRequire(file).resolve("tsx");
    } catch {
      // A newer Node reads TypeScript by itself.
    }
    if (compiler) await import(pathToFileURL(compiler));
  }
  const module = await import(pathToFileURL(file));
  const [first, ...rest] = name.split(".");
  // The exports of a CommonJS module may be found only under `default`.
  let owner = [module, module.default].find((each) => each?.[first] !== undefined) ?? module;
  let found = owner[first];
  for (const key of rest) [owner, found] = [found, found?.[key]];
  if (name === "default" && typeof found?.default === "function") found = found.default;
  if (typeof found !== "function") {
    throw new Error(`it exports no function ${name}, only ${Object.keys(module).join(", ") || "nothing"}`);
  }
  return found.bind(owner);
}

async function converse(agent, { conversation, now, tools, ...given }) {
  const call = async (tool, args = {}) => resultOf(await post(toolPath(tool), args));
  let task = { ...given, now: now ? new Date(now) : new Date(), tools: { schemas: tools, call } };
  for (;;) {
    const reply = await agent(task);
    if (!conversation) return reply;
    await settle(Number(backgroundSeconds)); // A call made in the background belongs to the turn that started it.
    const following = await post("/turn", { reply: reply ?? null });
    if (following.error) throw new Error(following.error);
    if (following.done) return reply;
    task = { ...task, input: following.input, messages: following.messages };
  }
}

const task = await json(process.stdin);
let failure = `Could not load the agent ${file.split("/").pop()}:${name}: `;
try {
  const agent = await load();
  failure = "";
  write(LOADED);
  const answer = await converse(agent, task);
  write(...(typeof answer === "string" ? [TEXT, answer] : [DATA, encode(answer)]));
} catch (error) {
  console.error(error);
  write(RAISED, failure + explain(error));
  process.exit(0);
}
// One piece of background work that throws must not hide what the others do.
process.on("uncaughtException", console.error);
if (!task.conversation) await settle(Number(backgroundSeconds));
process.exit(0);
