"""usage: model.py PORT. The scripted model of every entrant, behind the OpenAI Chat API on loopback.

The path starts with the milliseconds that each call takes. Model `agent` asks for each tool, then answers.
A model named after an entrant is its judge, and passes the answer in the form that entrant reads.
"""

import asyncio
import sys

import msgspec
import uvloop
from aiohttp import web

TOOLS = ["lookup_order", "issue_refund"]
RULINGS = {
    "inspect": "It is.\nGRADE: C",
    "promptfoo": '{"pass": true, "score": 1, "reason": "It is."}',
    "pydantic": '{"pass": true, "score": 1, "reason": "It is."}',
    "deepeval": '{"score": 10, "reason": "It is."}',
    "seatrial": '{"criteria": {"quotes": ["refund"], "reasoning": "It is.", "score": 5, "confidence": 1}}',
}


def calling(name, arguments, number):
    function = {"name": name, "arguments": arguments}
    return {
        "content": None,
        "tool_calls": [{"id": f"call_{number}", "type": "function", "function": function}],
    }


def next_message(asked):
    if ruling := RULINGS.get(asked["model"]):
        return (
            calling(asked["tools"][0]["function"]["name"], ruling, 0)
            if asked.get("tools")
            else {"content": ruling}
        )
    answered = [message["role"] for message in asked["messages"]].count("tool")
    if answered == len(asked["tools"]):
        return {"content": "The refund for order A1 is on its way."}
    return calling(TOOLS[answered], '{"order_id": "A1"}', answered)


async def complete(request):
    asked = msgspec.json.decode(await request.read())
    if delay := int(request.match_info["ms"]):
        await asyncio.sleep(delay / 1000)
    message = {"role": "assistant"} | next_message(asked)
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    usage = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}
    body = {
        "id": "1",
        "object": "chat.completion",
        "created": 1,
        "model": asked["model"],
        "choices": [choice],
    }
    return web.Response(body=msgspec.json.encode(body | {"usage": usage}), content_type="application/json")


app = web.Application()
app.router.add_post("/{ms}/v1/chat/completions", complete)
web.run_app(
    app, host="127.0.0.1", port=int(sys.argv[1]), backlog=1024, access_log=None, loop=uvloop.new_event_loop()
)
