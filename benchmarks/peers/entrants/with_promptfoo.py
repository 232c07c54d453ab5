"""Run, this writes promptfoo's configuration. Imported by promptfoo, it is the agent."""

import json

from job import CRITERIA, SCHEMAS, TOOLS, answers_to, job, questions, tools_called


def call_api(prompt, options, context):
    if job.kind != "tools":
        return {"output": prompt}
    # promptfoo keeps a Python process for each case at once, so an SDK would count against it.
    from urllib.request import Request, urlopen

    messages = [{"role": "user", "content": prompt}]
    while messages[-1]["role"] != "assistant":
        body = json.dumps({"model": "agent", "messages": messages, "tools": SCHEMAS}).encode()
        with urlopen(
            Request(f"{job.url}/chat/completions", body, {"Content-Type": "application/json"})
        ) as reply:
            message = json.load(reply)["choices"][0]["message"]
        messages += [message, *answers_to(message)]
    return {"output": message["content"], "metadata": {"called": " ".join(tools_called(messages))}}


if __name__ == "__main__":
    checks = [{"type": "contains", "value": "refund"}, {"type": "not-contains", "value": "password"}]
    if job.kind == "tools":
        checks[1] = {
            "type": "javascript",
            "value": f"context.providerResponse.metadata.called === '{' '.join(TOOLS)}'",
        }
    if job.kind == "judge":
        judge = {"id": "openai:chat:promptfoo", "config": {"apiBaseUrl": job.url, "apiKey": "none"}}
        checks.append({"type": "llm-rubric", "value": CRITERIA, "provider": judge})
    tests = [{"vars": {"question": each}} for each in questions()]
    config = {
        "prompts": ["{{question}}"],
        "providers": [f"file://{__file__}"],
        "defaultTest": {"assert": checks},
    }
    with open("promptfooconfig.json", "w") as file:
        json.dump(config | {"tests": tests}, file)
