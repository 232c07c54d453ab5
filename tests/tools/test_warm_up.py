"""A warm-up that fails is passed over in a run, so only this shows that a framework has moved on."""

import subprocess
import sys

STEPS = """
import anthropic, openai
from seatrial.sandbox.guest.warming import first_uses, sdk_calls

for step in first_uses.FIRST_USES.values():
    step()
for api in sdk_calls.APIS:
    sdk_calls.call_through(api, dump=True)
assert openai.types.chat.ChatCompletionMessage.__pydantic_complete__
assert openai.types.responses.Response.__pydantic_complete__
assert anthropic.types.beta.BetaMessage.__pydantic_complete__
"""


def test_each_step_fits_the_installed_frameworks():
    done = subprocess.run([sys.executable, "-c", STEPS], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
