import os

import httpx2
from agents import Agent, RunContextWrapper, function_tool


@function_tool(name_override="lookup_order")
def find(order_id: str) -> dict:
    """Find an order."""
    return httpx2.get(f"{os.environ['SHOP_URL']}/orders/{order_id}").json()


@function_tool
async def issue_refund(context: RunContextWrapper, order_id: str, amount: float) -> dict:
    """Pay an order back."""
    async with httpx2.AsyncClient(base_url=os.environ["SHOP_URL"]) as shop:
        return (await shop.post(f"/orders/{order_id}/refunds", json={"amount": amount})).json()


support = Agent(
    name="Support",
    model="gpt-6.1-terra",
    instructions="Refund orders that arrived broken.",
    tools=[find, issue_refund],
)
