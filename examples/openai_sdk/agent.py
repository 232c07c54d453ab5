import json

from openai import OpenAI
from shop import issue_refund, lookup_order

client = OpenAI()
TYPES = {str: "string", float: "number"}
FUNCTIONS = {function.__name__: function for function in (lookup_order, issue_refund)}


def describe(function):
    hints = {name: kind for name, kind in function.__annotations__.items() if name != "return"}
    properties = {name: {"type": TYPES[kind]} for name, kind in hints.items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": function.__name__, "description": function.__doc__, "parameters": parameters}


def answer(question: str) -> str:
    tools = [{"type": "function", "function": describe(function)} for function in FUNCTIONS.values()]
    messages = [
        {"role": "system", "content": "Refund orders that arrived broken."},
        {"role": "user", "content": question},
    ]
    while True:
        reply = client.chat.completions.create(
            model="gpt-6.1-terra", reasoning_effort="none", messages=messages, tools=tools
        )
        message = reply.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})
