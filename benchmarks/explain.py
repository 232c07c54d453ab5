"""How often `explain` names exactly the lines that were planted, with the real command in real git repositories.

python benchmarks/explain.py [CHANGES [FIRST_SEED]]    50 changes from seed 0 unless given
python benchmarks/explain.py simulated                 the search alone, as a regression gets fainter

Each change edits a prompt, code and the suite's settings. The model is scripted: it refuses the cases that a planted
line harms, and then gives the opposite answer one time in ten.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.conftest import Project
from tests.explain.simulated import Simulated, named
from tests.gateway.provider import ScriptedProvider
from tests.runner.test_baselines import commit

CASES = [f"order-{number}" for number in range(20)]
NOISE = 0.1
RATES = [(0, 1), (0.1, 0.9), (0.2, 0.8), (0.1, 0.5), (0.5, 0.5)]
"""How often a harmed case of a simulated change fails without its cause, and with it."""
PLACES = 40
"""How many places each file has for a hunk. Unchanged lines keep them apart."""
AGENT = """
    import json, os, urllib.request
    import steps

    def run(task):
        settings = [value for name, value in sorted(os.environ.items()) if name.startswith("SHOP_")]
        prompt = "\\n".join([open("prompt.txt").read(), *steps.notes(), *settings])
        messages = [{"role": "system", "content": prompt}, {"role": "user", "content": task.input}]
        body = json.dumps({"model": "gpt-4o", "messages": messages}).encode()
        headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
        request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
        return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
"""
LINE = {
    "prompt.txt": "Rule {name}: follow {word}.",
    "steps.py": "    yield 'step {name} {word}'",
    "suite.yaml": "  SHOP_{name}: {word}",
}


class Change:
    """5 to 30 hunks. Each adds, rewords or removes 1 to 4 lines, or defines a function that another hunk calls."""

    def __init__(self, seed):
        self.chance = chance = random.Random(seed)
        self.hunks = chance.randint(5, 30)
        self.old, self.new, self.helpers, edits = {}, {}, {}, []
        places = chance.sample([(file, place) for file in LINE for place in range(PLACES)], self.hunks)
        left = self.hunks
        for file, place in places:
            if not left:
                break
            left -= 1
            kind = chance.choice(["add", "reword", "remove"])
            calls = file == "steps.py" and kind == "add" and left > 0
            left -= calls
            for number in range(chance.randint(1, 4)):
                old, new = (f"w{chance.getrandbits(40):010x}" for _ in range(2))
                before, after = (
                    LINE[file].format(name=f"{place}_{number}", word=word) for word in (old, new)
                )
                if calls:
                    self.helpers[place] = f"def tidy_{place}(text):\n    return text.strip()\n"
                    after = after.replace("yield ", f"yield tidy_{place}(") + ")"
                before, after = before * (kind != "add"), after * (kind != "remove")
                self.old.setdefault((file, place), []).append(before)
                self.new.setdefault((file, place), []).append(after)
                edits.append(((file, before, after), (new, True) if after else (old, False)))
        self.kind = chance.choice(["one", "one", "separate", "together"])
        planted = chance.sample(edits, 1 if self.kind == "one" else 2)
        self.culprits = {lines for lines, _ in planted}
        signs = [sign for _, sign in planted]
        causes = [signs] if self.kind == "together" else [[sign] for sign in signs]
        self.causes = [(signs, chance.sample(CASES, chance.randint(3, 8))) for signs in causes]

    def answer(self, body):
        prompt, case = (each["content"] for each in body["messages"])
        harmed = any(
            case in cases and all((word in prompt) == present for word, present in signs)
            for signs, cases in self.causes
        )
        return "no" if harmed != (self.chance.random() < NOISE) else "refund"

    def write(self, project, lines, helpers):
        def text(file):
            kept = [LINE[file].format(name=f"kept_{place}", word="same") for place in range(PLACES)]
            each = (line for place in range(PLACES) for line in (kept[place], *lines.get((file, place), ())))
            return "".join(f"{line}\n" for line in each if line)

        defined = (helpers.get(place, "") for place in range(PLACES))
        top = "".join(f"LIMIT_{place} = {place}\n{helper}" for place, helper in enumerate(defined))
        cases = json.dumps([{"id": case, "input": case} for case in CASES])
        head = f"name: shop\nagent: agent.py:run\nexpect: {{contains: [refund]}}\ncases: {cases}\nenv:\n"
        project.write("agent.py", AGENT)
        project.write("prompt.txt", text("prompt.txt"))
        project.write("steps.py", f"{top}def notes():\n{text('steps.py')}")
        project.write("suite.yaml", head + text("suite.yaml"))


def explain(seed):
    """Every third change is gated against a stored baseline, and every second one is committed."""
    change = Change(seed)
    with tempfile.TemporaryDirectory() as folder, ScriptedProvider(change.answer) as model:
        os.environ.update(model.environ, SEATRIAL_STORE=f"{folder}/store")
        project = Project(Path(folder, "project"))
        change.write(project, change.old, {})
        base = commit(project)
        baseline = ["--baseline-ref", base]
        if seed % 3 == 0:
            project.seatrial("run", "suite.yaml", "--name", "old", "--repeats", 2)
            baseline = ["--baseline", "old"]
        change.write(project, change.new, change.helpers)
        diff = subprocess.check_output(["git", "diff", "-U0"], cwd=project.folder, text=True)
        assert diff.count("\n@@") == change.hunks
        if seed % 2:
            commit(project)
        project.seatrial("run", "suite.yaml", "--name", "new", "--repeats", 2, "--no-extra-trials", *baseline)
        return change, project.json("explain", "new", exit_code=0)


def lines_in(culprits):
    """Return each removed and each added line, with its file."""
    return {
        (file, sign, line)
        for file, removed, added in culprits
        for sign, text in (("-", removed), ("+", added))
        for line in text.splitlines()
    }


def real(count=50, first=0):
    for seed in range(first, first + count):
        change, found = explain(seed)
        planted = lines_in(change.culprits)
        blamed = lines_in((each["file"], each["removed"], each["added"]) for each in found["culprits"])
        result = "exact" if blamed == planted else f"{found['outcome']}, {blamed=}, {planted=}"
        print(f"{seed}: {change.hunks} hunks, {change.kind}, {found['trials']} trials, {result}", flush=True)
        yield planted, blamed, found["trials"]


def simulated(without, with_cause):
    for seed in range(5000, 5500):
        change = Simulated.seeded(seed, (without, with_cause))
        searched = change.search()
        yield change.guilty if with_cause > without else set(), named(searched), searched.trials


def figures(results):
    results = list(results)
    exact = statistics.fmean(blamed == planted for planted, blamed, _ in results)
    innocent = statistics.fmean(bool(blamed - planted) for planted, blamed, _ in results)
    trials = [each for _, _, each in results]
    spent = f"median {statistics.median(trials):g} trials, most {max(trials)}"
    return f"Of {len(results)} changes: exact {exact:.1%}, an innocent line {innocent:.1%}, {spent}"


if __name__ == "__main__":
    if sys.argv[1:] == ["simulated"]:
        for rates in RATES:
            print("{:.0%} to {:.0%}.".format(*rates), figures(simulated(*rates)))
    else:
        print(figures(real(*map(int, sys.argv[1:]))))
