import { json } from "node:stream/consumers";
import { answer } from "./agent.mjs";

// The tags mark the answer, so that nothing else that the agent prints can meet a check.
const reply = await answer((await json(process.stdin)).input);
console.log(`<seatrial-answer>${reply}</seatrial-answer>`);
