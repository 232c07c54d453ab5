"""LiteLLM and smolagents, unedited, against scripted hosts on loopback."""

from genai_prices import Usage, calc_price

from seatrial.providers.known_hosts import KNOWN_HOSTS
from tests.gateway import refunds
from tests.gateway.provider import Say, ScriptedProvider

ONE, TWO = "one-0123456789abcdef", "two-0123456789abcdef"
LITELLM = """
    import json
    import litellm
    from shop import issue_refund

    TOOLS = [{"type": "function", "function": {"name": "issue_refund", "parameters": {"type": "object"}}}]

    def answer(question):
        triage = litellm.completion("groq/openai/gpt-oss-120b", [{"role": "user", "content": "Triage."}], stream=True)
        assert "".join(chunk.choices[0].delta.content or "" for chunk in triage) == "Done."
        messages = [{"role": "user", "content": question}]
        while True:
            message = litellm.completion("openrouter/openai/gpt-6.1-terra", messages, tools=TOOLS).choices[0].message
            if not message.tool_calls:
                return message.content
            messages.append(message)
            for call in message.tool_calls:
                result = issue_refund(**json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""
SMOLAGENTS = """
    import os
    from smolagents import OpenAIServerModel, ToolCallingAgent, tool
    from shop import issue_refund

    model = OpenAIServerModel("shop-1", api_base=os.environ["SHOP_LLM_URL"], api_key=os.environ["SHOP_LLM_KEY"])

    def answer(question):
        return ToolCallingAgent([tool(issue_refund)], model).run(question)
"""


def listed(host, model):
    usage = Usage(input_tokens=refunds.TOKENS[0], output_tokens=refunds.TOKENS[1])
    return float(calc_price(usage, model, provider_id=host).total_price)


def test_litellm_with_two_hosts(project):
    with ScriptedProvider(refunds.script) as groq, ScriptedProvider(refunds.script) as router:
        env = {"GROQ_API_BASE": f"{groq.url}/openai/v1", "GROQ_API_KEY": ONE}
        env |= {"OPENROUTER_API_BASE": f"{router.url}/api/v1", "OPENROUTER_API_KEY": TWO}
        triage, main = listed("groq", "openai/gpt-oss-120b"), listed("openrouter", "openai/gpt-6.1-terra")
        refunds.check(project, LITELLM, env, [triage + main, triage + 2 * main], [ONE, TWO])
    assert [each.headers["authorization"] for each in groq.requests] == [f"Bearer {ONE}"] * 2
    assert [each.headers["authorization"] for each in router.requests] == [f"Bearer {TWO}"] * 3


def test_litellm_finds_azure_and_each_well_known_host_by_its_own_variables(project):
    prefixes = {"fireworks": "fireworks_ai", "together": "together_ai", "vllm": "hosted_vllm"}
    # LiteLLM speaks Ollama's native API, which is not forwarded.
    hosts = {prefixes.get(name, name): host for name, host in KNOWN_HOSTS.items() if name != "ollama"}
    variables = {name: (host.base_url_variables[0], host.key_variables[0]) for name, host in hosts.items()}
    variables["azure"] = ("AZURE_API_BASE", "AZURE_API_KEY")
    agent = """
        import litellm
        def run(task):
            return litellm.completion(f"{task.input}/m", task.messages).choices[0].message.content
    """
    project.write("agent.py", agent)
    cases = [{"id": name, "input": name, "expect": {"equals": "Hello."}} for name in variables]
    project.write("suite.yaml", {"name": "hosts", "agent": "agent.py:run", "cases": cases})
    with ScriptedProvider() as server:
        env = {"AZURE_API_VERSION": "2024-10-21"}
        for name, (address, key) in variables.items():
            env |= {address: f"{server.url}/{name}", key: f"{name}-{ONE}"}
        run = project.json("run", "suite.yaml", "--concurrency", "2", env=env)
    assert {each["case"]: each["status"] for each in project.trials(run["run"])} == dict.fromkeys(
        variables, "passed"
    )
    for each in server.requests:
        name, headers = each.body["messages"][-1]["content"], each.headers
        assert each.path.startswith(f"/{name}/")
        assert (headers.get("api-key") or headers["authorization"].removeprefix("Bearer ")) == f"{name}-{ONE}"


def test_smolagents_on_a_named_host(project):
    last = Say(calls=[("final_answer", {"answer": "Done."})], tokens=refunds.TOKENS)
    suite = {
        "providers": {"shop": {"api": "openai", "base_url": "$SHOP_LLM_URL", "key": "$SHOP_LLM_KEY"}},
        "prices": {"shop-1": {"input": 2, "output": 8}},
    }
    with ScriptedProvider(lambda body: refunds.script(body, last)) as host:
        env, each = {"SHOP_LLM_URL": f"{host.url}/v1", "SHOP_LLM_KEY": ONE}, refunds.call_cost(2, 8)
        refunds.check(project, SMOLAGENTS, env, [each, 2 * each], [ONE], suite=suite)
    assert [each.headers["authorization"] for each in host.requests] == [f"Bearer {ONE}"] * 3
