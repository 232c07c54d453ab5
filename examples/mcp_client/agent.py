import json
import os

from mcp import Client
from openai import AsyncOpenAI


async def answer(question: str) -> str:
    async with Client(os.environ["SHOP_MCP_URL"]) as shop, AsyncOpenAI() as model:
        tools = [
            {
                "type": "function",
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.input_schema,
            }
            for tool in (await shop.list_tools()).tools
        ]
        items = [{"role": "user", "content": question}]
        while True:
            reply = await model.responses.create(
                model="gpt-6.1-terra",
                instructions="Refund orders that arrived broken.",
                input=items,
                tools=tools,
            )
            calls = [item for item in reply.output if item.type == "function_call"]
            if not calls:
                return reply.output_text
            items += reply.output
            for call in calls:
                result = await shop.call_tool(call.name, json.loads(call.arguments))
                output = result.content[0].text
                items.append({"type": "function_call_output", "call_id": call.call_id, "output": output})
