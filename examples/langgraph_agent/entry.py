from agent import graph


def run(task):
    return graph.invoke({"messages": task.messages})["messages"][-1].content
