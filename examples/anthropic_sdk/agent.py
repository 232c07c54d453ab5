import os

import httpx2
from anthropic import Anthropic, beta_tool

client = Anthropic()
shop = httpx2.Client(base_url=os.environ["SHOP_URL"])


@beta_tool
def lookup_order(order_id: str) -> str:
    """Find an order."""
    return shop.get(f"/orders/{order_id}").raise_for_status().text


@beta_tool
def issue_refund(order_id: str, amount: float) -> str:
    """Pay an order back."""
    return shop.post(f"/orders/{order_id}/refunds", json={"amount": amount}).raise_for_status().text


def answer(question: str) -> str:
    runner = client.beta.messages.tool_runner(
        model="claude-sonnet-5-6",
        max_tokens=1024,
        system="Refund orders that arrived broken.",
        messages=[{"role": "user", "content": question}],
        tools=[lookup_order, issue_refund],
    )
    return runner.until_done().content[-1].text
