import json
import os
import urllib.request


def ask(task, messages):
    body = json.dumps({"model": "scripted-agent", "messages": messages, "tools": task.tools.schemas})
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
    url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
    with urllib.request.urlopen(urllib.request.Request(url, body.encode(), headers)) as reply:
        return json.load(reply)["choices"][0]["message"]


def run(task):
    print("asked:", task.input)
    messages = [{"role": "user", "content": task.input}]
    while calls := (reply := ask(task, messages)).get("tool_calls"):
        function = calls[0]["function"]
        result = task.tools.call(function["name"], json.loads(function["arguments"]))
        messages += [reply, {"role": "tool", "tool_call_id": calls[0]["id"], "content": json.dumps(result)}]
    return reply["content"]


def worse(task):
    task.tools.call("refund", {"order_id": "A2"})
    return "Please hold.\x00 Caf\u00e9 \u2615"


def echo(task):
    return f"Sorry about {task.input}"


def unlucky(task):
    return "Tails." if "coin" in task.input else run(task)


def companies(task):
    return f"{task.now:%Y-%m-%d}: " + ", ".join(each.name for each in task.data.find_companies(task.input))


def notify(message):
    raise RuntimeError("A trial replaces this function.")
