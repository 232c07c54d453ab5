// Call the gateway from Node, and wait for the work that an agent leaves running.
import { request } from "node:http";
import { MessageChannel, Worker, isMainThread, receiveMessageOnPort, workerData } from "node:worker_threads";

export class ToolError extends Error {
  name = "ToolError";
}

// What stays open in a process that has nothing to do.
const IDLE = /^(PipeWrap|TTYWrap|TCPServerWrap|ProcessWrap|MessagePort|FSEventWrap|StatWatcher|SignalWrap)$/;
const PAUSE_MS = 2;

const send = (url, body) =>
  new Promise((resolve, reject) => {
    const sent = request(url, { method: "POST", agent: false }, async (response) => {
      try {
        resolve(JSON.parse(Buffer.concat(await response.toArray())));
      } catch (error) {
        reject(error);
      }
    });
    sent.on("error", reject).end(body);
  });

export const isRecord = (value) => Boolean(value) && [Object.prototype, null].includes(Object.getPrototypeOf(value));
const asData = (_, value) => (typeof value === "bigint" ? Number(value) : value);
export const encode = (value) => JSON.stringify(value, asData) ?? "null";
export const post = (path, value) => send(process.env.SEATRIAL_GATEWAY + path, encode(value));

let helper;

/** Block until the reply comes. Node has no such call, so a thread makes the request. */
export function postSync(path, value) {
  if (!helper) {
    const { port1, port2 } = new MessageChannel();
    const done = new Int32Array(new SharedArrayBuffer(4));
    const options = { workerData: { seatrialPort: port2, done }, transferList: [port2], execArgv: [], env: {} };
    new Worker(new URL(import.meta.url), options).unref();
    helper = { port: port1, done };
  }
  Atomics.store(helper.done, 0, 0);
  helper.port.postMessage([process.env.SEATRIAL_GATEWAY + path, encode(value)]);
  Atomics.wait(helper.done, 0, 0);
  return receiveMessageOnPort(helper.port).message;
}

if (!isMainThread && workerData?.seatrialPort) {
  const { seatrialPort: port, done } = workerData;
  port.on("message", async ([url, body]) => {
    port.postMessage(await send(url, body).catch((error) => ({ error: String(error) })));
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  });
}

export const toolPath = (name) => `/tools/${encodeURIComponent(name)}`;

export function resultOf(reply) {
  if ("error" in reply) throw new ToolError(reply.error);
  return reply.result;
}

/** Wait for timers and requests that are under way. Report any that outlast `seconds`. */
export async function settle(seconds) {
  const lastChance = performance.now() + seconds * 1000;
  // An open port keeps the process alive, so that our own timer need not, and is not counted.
  const { port1 } = new MessageChannel();
  port1.on("message", () => {});
  for (let quiet = 0; seconds && quiet < 2; ) {
    await new Promise((resolve) => setTimeout(resolve, PAUSE_MS).unref());
    const work = process.getActiveResourcesInfo().find((kind) => !IDLE.test(kind));
    quiet = work ? 0 : quiet + 1;
    if (work && performance.now() > lastChance) {
      await post("/_report", { type: "cut_off", work: work === "Timeout" ? "a timer" : `a request (${work})` });
      break;
    }
  }
  port1.close();
}
