// Call the agent's exported function with the task, and send its answer apart from all that it prints.
import { writeSync } from "node:fs";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";
import { pathToFileURL } from "node:url";
import { encode, isRecord, post, resultOf, settle, toolPath } from "./gateway.mjs";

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

/** Whether JSON would lose what a value holds, as it writes `{}` for a promise, a stream or a class's getters. */
function isLostInJson(value) {
  if (typeof value !== "object" || !value || Array.isArray(value)) return false;
  if (value instanceof Error || typeof value.then === "function") return true;
  if (Symbol.iterator in value || Symbol.asyncIterator in value) return true;
  for (let shared = Object.getPrototypeOf(value); shared && Object.getPrototypeOf(shared); ) {
    if (Object.values(Object.getOwnPropertyDescriptors(shared)).some((each) => each.get)) return true;
    shared = Object.getPrototypeOf(shared);
  }
  return !isRecord(value) && !Object.keys(value).length;
}

function requireData(answer) {
  JSON.stringify(answer, function (key, value) {
    const given = this[key];
    if (given === answer && given instanceof Error) throw given;
    if (isLostInJson(value) || ArrayBuffer.isView(given) || (given === answer && typeof given === "function")) {
      const kind = given.constructor?.name || given[Symbol.toStringTag];
      throw new TypeError(
        `The agent's answer${key && ` at \`${key}\``} (${kind}) is neither text nor JSON data. ` +
          "Await it or read it to its end, and return its text",
      );
    }
    return typeof value === "bigint" ? 0 : value;
  });
  return answer;
}

async function converse(agent, { conversation, now, tools, ...given }) {
  const call = async (tool, args = {}) => resultOf(await post(toolPath(tool), args));
  const attachments = given.attachments.map((each) => ({
    ...each,
    content: Buffer.from(each.data, "base64"),
    url: `data:${each.media_type};base64,${each.data}`,
  }));
  let task = { ...given, attachments, now: now ? new Date(now) : new Date(), tools: { schemas: tools, call } };
  for (;;) {
    const reply = requireData(await agent(task));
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
