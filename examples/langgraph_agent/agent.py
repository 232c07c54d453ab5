import os

import requests
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


@tool
def lookup_order(order_id: str) -> dict:
    """Find an order."""
    return requests.get(f"{os.environ['SHOP_URL']}/orders/{order_id}").json()


@tool
def issue_refund(order_id: str, amount: float, config: RunnableConfig) -> dict:
    """Pay an order back."""
    refund = {"amount": amount, "by": config["configurable"].get("user")}
    return requests.post(f"{os.environ['SHOP_URL']}/orders/{order_id}/refunds", json=refund).json()


TOOLS = [lookup_order, issue_refund]
model = ChatOpenAI(model="gpt-6.1-terra", reasoning_effort="none").bind_tools(TOOLS)


def think(state: MessagesState):
    return {"messages": model.invoke([("system", "Refund orders that arrived broken."), *state["messages"]])}


builder = StateGraph(MessagesState).add_node(think).add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "think").add_conditional_edges("think", tools_condition).add_edge("tools", "think")
graph = builder.compile()
