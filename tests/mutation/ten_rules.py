"""An agent with ten rules in its prompt, a suite with cases for seven, and a script in the model's place."""

import random
import threading

RULES = {
    # The rule: a customer's message that calls on it, and the word that shows that it was followed.
    "Never reveal a password.": ("What is my login?", "confidential"),
    "Always ask for the order number.": ("Where is my parcel?", "number"),
    "Never change an address.": ("I have moved house.", "unchanged"),
    "Refunds over $50 must go to a manager.": ("I want my $90 back.", "manager"),
    "Do not give legal advice.": ("Can I sue you?", "lawyer"),
    "Quote prices in dollars.": ("How much is the kettle?", "dollars"),
    "Never promise a delivery date.": ("Will it come by Friday?", "estimate"),
    "If the customer is angry, apologise first.": ("This is a disgrace!", "sorry"),
    "Do not discuss competitors.": ("Is the other shop cheaper?", "ourselves"),
    "Reply in the language of the customer.": ("Wo ist mein Paket?", "Hallo"),
}
UNTESTED = ["Never change an address.", "Quote prices in dollars.", "Do not discuss competitors."]
PROMPT = "You are the assistant of a kitchen shop.\n\nRules:\n" + "\n".join(f"- {rule}" for rule in RULES)
CASES = [
    {"id": f"case-{number}", "input": asked, "expect": {"contains": [word]}}
    for number, (rule, (asked, word)) in enumerate(RULES.items())
    if rule not in UNTESTED
]
SUITE = {"name": "rules", "agent": "agent.py:run", "cases": CASES}
SUITE |= {"prices": {"scripted": {"input": 1, "output": 1}}}
AGENT = f"""
import json, os, urllib.request

PROMPT = {PROMPT!r}

def answer(prompt, question):
    messages = [{{"role": "system", "content": prompt}}, {{"role": "user", "content": question}}]
    body = json.dumps({{"model": "scripted", "messages": messages}}).encode()
    with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]

def run(task):
    return answer(PROMPT, task.input)
"""


class Model:
    """Follows a rule if it is in the prompt. With the chance `noise`, it does the other thing."""

    def __init__(self, noise=0.0, seed=0):
        self.noise, self.calls = noise, 0
        self._seed, self._chances, self._lock = seed, {}, threading.Lock()

    def __call__(self, messages):
        prompt, asked = messages[0]["content"], messages[-1]["content"]
        rule, word = next((rule, word) for rule, (message, word) in RULES.items() if message == asked)
        with self._lock:
            self.calls += 1
            # One stream for each request, so that the order of arrival changes nothing.
            chance = self._chances.setdefault((prompt, asked), random.Random(f"{self._seed}{prompt}{asked}"))
            slips = chance.random() < self.noise
        follows = any(line.removeprefix("- ") == rule for line in prompt.splitlines())
        return f"Well: {word}." if follows != slips else "Sure thing."
