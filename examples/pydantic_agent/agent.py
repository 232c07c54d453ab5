import os

import httpx2
from pydantic import BaseModel
from pydantic_ai import Agent, RunContext


class Order(BaseModel):
    status: str
    total: float


class Reply(BaseModel):
    message: str


support = Agent("openai:gpt-6.1-terra", instructions="Refund orders that arrived broken.", output_type=Reply)


@support.tool_plain
def lookup_order(order_id: str) -> Order:
    """Find an order."""
    return Order.model_validate_json(httpx2.get(f"{os.environ['SHOP_URL']}/orders/{order_id}").text)


@support.tool
async def issue_refund(context: RunContext, order_id: str, amount: float) -> dict:
    """Pay an order back."""
    async with httpx2.AsyncClient(base_url=os.environ["SHOP_URL"]) as shop:
        return (await shop.post(f"/orders/{order_id}/refunds", json={"amount": amount})).json()
