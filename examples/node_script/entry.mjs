import { json } from "node:stream/consumers";
import { answer } from "./agent.mjs";

console.log(await answer((await json(process.stdin)).input));
