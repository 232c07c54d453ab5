// Loaded first in each Node process of a trial. It makes the suite's replacements, here and in the programs that
// this process starts, and lets Seatrial wait for a server's work after a reply.
import { ChildProcess } from "node:child_process";
import fs from "node:fs";
import module from "node:module";
import net from "node:net";
import { edited, editsOf, settings } from "./edited.mjs";
import { isRecord, post, postSync, resultOf, settle, toolPath } from "./gateway.mjs";

// Where a framework's tool keeps the function that it runs: the AI SDK and Mastra, LangChain, the Agents SDK.
const TOOL_METHODS = ["execute", "func", "invoke"];
const FROM_FRAMEWORK = ["toolCallId", "abortSignal", "requestId", "runId"];
const GIVES_A_PROMISE = /^async\b|__awaiter\(|__async\(|\.then\(|(return|=>)\s*(fetch\(|new Promise|Promise\.)/;

const UNKNOWN_PARAMETERS = Array.from({ length: 10 }, (_, at) => `arg${at}`);

const unconfirmed = new Map();
const confirmation = (entries) => ({ type: "watching", functions: Object.fromEntries(entries) });

/** Tell the gateway that a tool is replaced in this trial, and what its arguments are called if passed one by one. */
function loaded(tool, parameters) {
  const names = parameters?.map((name, at) => name.replace("...", "") || `arg${at}`) ?? UNKNOWN_PARAMETERS;
  const entry = [tool, parameters === undefined ? ["**"] : [...names, "/"]];
  const done = () => unconfirmed.delete(tool);
  unconfirmed.set(...entry);
  post("/_report", confirmation([entry])).then(done, done);
}

process.on("exit", () => unconfirmed.size && postSync("/_report", confirmation(unconfirmed)));

function asData(value) {
  try {
    return JSON.stringify(value, (_, each) => (typeof each === "bigint" ? 0 : each)) ? value : "<function>";
  } catch {
    return `<${value.constructor?.name}>`;
  }
}

/** Name a call's arguments. A destructured object, or a lone one, gives its own fields. */
function named(parameters, values) {
  const pairs = (parameters ?? values.map((_, at) => `arg${at}`))
    .map((name, at) => (name.startsWith("...") ? [name.slice(3), values.slice(at)] : [name, values[at]]))
    .filter(([, value], at) => value !== undefined && !(at && isFromFramework(value)));
  const isAlone = pairs.length === 1 && !(parameters?.length > 2);
  const fields = pairs.flatMap(([name, value], at) =>
    isRecord(value) && (!name || isAlone) ? Object.entries(value) : [[name || `arg${at}`, value]],
  );
  return Object.fromEntries(fields.filter(([, v]) => v !== undefined).map(([name, v]) => [name, asData(v)]));
}

const isFromFramework = (value) => typeof value === "object" && FROM_FRAMEWORK.some((key) => key in (value ?? {}));
const callLater = async (tool, args) => resultOf(await post(toolPath(tool), args));

function standIn(tool, parameters, real) {
  if (GIVES_A_PROMISE.test(real)) return (...values) => callLater(tool, named(parameters, values));
  return (...values) => resultOf(postSync(toolPath(tool), named(parameters, values)));
}

function replaced(tool, parameters, real) {
  if (typeof real === "function") {
    return Object.defineProperty(Object.assign(standIn(tool, parameters, real), real), "name", { value: real.name });
  }
  const method = TOOL_METHODS.find((name) => typeof real?.[name] === "function");
  if (!method || (method === "invoke" && real.type !== "function")) {
    throw new TypeError(`The tool ${tool} \`replaces\` what is missing, or is neither a function nor a tool`);
  }
  real[method] = (first, second) =>
    callLater(tool, method === "invoke" ? JSON.parse(second || "{}") : named(["input"], [first]));
  return real;
}

/** Return an object whose `value`, once it is set, goes to `assign` with the mock in its place or at `path`. */
function slot(tool, parameters, path, assign) {
  return {
    set value(real) {
      const holder = { value: real };
      const keys = ["value", ...path];
      const last = keys.pop();
      const owner = keys.reduce((each, key) => each?.[key], holder) ?? {};
      owner[last] = replaced(tool, parameters, owner[last]);
      assign(holder.value);
      loaded(tool, parameters);
    },
  };
}

function editModules() {
  globalThis.__seatrial = { loaded, standIn, slot };
  // Node 26 prefers `registerHooks`, but such a hook would see a module only after tsx had compiled it.
  const { noDeprecation } = process;
  Reflect.set(process, "noDeprecation", true);
  module.register("./edited.mjs", import.meta.url);
  Reflect.set(process, "noDeprecation", noDeprecation);
  // CommonJS, tsx and ts-node all read a module so.
  const read = fs.readFileSync;
  fs.readFileSync = function (path, options) {
    const edits = editsOf(path);
    if (!edits) return read.apply(this, arguments);
    const source = edited(read(path), edits);
    const encoding = options?.encoding ?? options;
    return typeof encoding === "string" ? source.toString(encoding) : source;
  };
  module.syncBuiltinESMExports();
  // But a CommonJS module that is imported has been read already.
  const compile = module.prototype._compile;
  module.prototype._compile = function (source, file, ...rest) {
    const isAsWritten = editsOf(file) && read(file, "utf8").endsWith(source);
    return compile.call(this, isAsWritten ? fs.readFileSync(file, "utf8") : source, file, ...rest);
  };
}

function serverTools(words) {
  const names = words.flatMap((word) => [word, word.split("==")[0], word.replace(/(?<=.)@[^/]*$/, "")]);
  const isStarted = (word) => names.some((name) => `/${name}`.endsWith(`/${word.replace(/^\.\//, "")}`));
  return Object.entries(settings.servers).flatMap(([word, tools]) => (isStarted(word) ? tools : []));
}

/** The counterpart of `with_hooks` and `intercept_programs` in replacing/children.py. */
function interceptPrograms() {
  const { SEATRIAL_REPLACED, SEATRIAL_GATEWAY, SEATRIAL_MCP_COMMAND, TS_NODE_TRANSPILE_ONLY } = process.env;
  const spawn = ChildProcess.prototype.spawn;
  ChildProcess.prototype.spawn = function (options) {
    const variables = Object.fromEntries((options.envPairs ?? []).map((pair) => pair.split(/=(.*)/s)));
    Object.assign(variables, { SEATRIAL_REPLACED, SEATRIAL_GATEWAY, SEATRIAL_MCP_COMMAND, TS_NODE_TRANSPILE_ONLY });
    for (const [name, [first, separator]] of Object.entries(settings.added)) {
      if (!variables[name]?.includes(first)) variables[name] = [first, variables[name]].filter(Boolean).join(separator);
    }
    const envPairs = Object.entries(variables).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`));
    const tools = serverTools(options.args ?? []);
    if (!tools.length) return spawn.call(this, { ...options, envPairs });
    tools.forEach((tool) => loaded(tool));
    const command = `exec ${SEATRIAL_MCP_COMMAND}'?tools='"$0"`;
    const args = ["sh", "-c", command, tools.map(encodeURIComponent).join(",")];
    return spawn.call(this, { ...options, envPairs, file: "/bin/sh", args });
  };
}

/** Once this process listens on $PORT, answer the worker as `_Watch` does in serving/python.py. */
function watchServer() {
  const listen = net.Server.prototype.listen;
  net.Server.prototype.listen = function (...args) {
    this.once("listening", () => {
      if (this.address()?.port !== Number(process.env.PORT)) return;
      const control = net.connect(Number(process.env.SEATRIAL_CONTROL), "127.0.0.1").unref();
      control.on("error", () => {}).on("data", async (request) => {
        if (String(request) === "exit\n") process.exit(0);
        await settle(Number(request));
        control.write("s");
      });
    });
    return listen.apply(this, args);
  };
}

if (Object.keys(settings.edits).length) editModules();
if ([settings.edits, settings.servers, settings.python].some((each) => Object.keys(each).length)) interceptPrograms();
if (process.env.SEATRIAL_CONTROL) watchServer();
