from datetime import UTC, datetime, timedelta

from seatrial.core.run import AgentInfo, Run
from seatrial.runner.project import load_suite
from seatrial.suites.digests import describe_cases

AGENT = """
def run(task):
    print("heard", task.input)
    if "broken" in task.input:
        task.tools.call("issue_refund", {"order_id": "0042"})
    return f"You said: {task.input}"
"""

SUITE = """\
# The support desk.
name: support
owner: care-team
agent: agent.py:run
tools:
  issue_refund:
    parameters: {type: object, properties: {order_id: {type: string}}}
    returns: {ok: true}
x-polite: &polite
  contains: [said]   # always
cases:
  # The first complaint we ever had.
  - id: broken-item
    input: Order 0042 arrived broken.   # real wording
    tags: refund
    expect:
      contains:
        - refund  # the policy
        - order
      calls: {tool: issue_refund, args: {order_id: 0042}}

  - id: greeting
    input: |
      Hello!
    expect: *polite
  - {id: thanks, input: Thank you., expect: {<<: *polite, max_steps: 3}}
gate: {min_correctness: 0.5}  # for now
"""


def support(project):
    project.write("agent.py", AGENT)
    return project.write("suite.yaml", SUITE)


def run_long_ago(store, path, days, id="old"):
    suite = load_suite(path, store=store)
    started = datetime.now(UTC) - timedelta(days=days)
    run = Run(id, suite.name, AgentInfo("agent", "python"), started, len(suite.cases))
    store.create_run(run, describe_cases(suite, suite.cases), suite)
