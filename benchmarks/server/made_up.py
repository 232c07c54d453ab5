"""A suite file and a store of made-up runs, all in proportion to one number of cases. No model is called."""

import random
from datetime import UTC, datetime, timedelta

import yaml
from msgspec.structs import replace

from seatrial.core.calibration import Label
from seatrial.core.judge import Judge
from seatrial.core.judgement import Calibration, Judgement, Vote
from seatrial.core.run import AgentInfo, Run
from seatrial.core.score import Score, Trial
from seatrial.core.trace import ModelCall, ToolCall, Trace
from seatrial.runner.project import load_suite
from seatrial.scoring.judge.counting import score_of, waits_for_label
from seatrial.scoring.scores import build_result
from seatrial.store import baselines, labels
from seatrial.suites.digests import describe_cases

AGENT = "import time\n\ndef run(task):\n    time.sleep(600)\n"
WORDS = [
    "order",
    "refund",
    "parcel",
    "late",
    "broken",
    "invoice",
    "Größe",
    "注文",
    "please",
    "42",
    "<b>",
    "card",
]
TOOLS = ["lookup_order", "issue_refund", "send_email", "delete_account"]
JUDGE = Judge(("openai:made-up",))
SMALL_CASES = 50


def write_suite(folder, count):
    """Its agent never answers, so a run that is started goes on until it is cancelled."""
    chance = random.Random(count)
    cases = [_a_case(chance, number) for number in range(count)]
    tools = {name: {"returns": {"ok": True}} for name in TOOLS}
    suite = {"name": "support", "owner": "qa", "agent": "agent.py:run", "tools": tools, "cases": cases}
    folder.mkdir()
    (folder / "agent.py").write_text(AGENT)
    (path := folder / "suite.yaml").write_text(
        yaml.dump(suite, Dumper=yaml.CSafeDumper, allow_unicode=True, sort_keys=False)
    )
    return path


def _a_case(chance, number):
    expect = {"contains": [f"order {number}"]}
    if chance.random() < 0.4:
        expect["calls"] = [{"tool": chance.choice(TOOLS[:3]), "args": {"order_id": f"A{number}"}}]
    if chance.random() < 0.3:
        expect["forbidden_calls"] = ["delete_account"]
    return {
        "id": f"case-{number}",
        "input": _text(chance),
        "tags": [f"topic-{int(chance.paretovariate(0.7)) % 300}" for _ in range(chance.randint(0, 2))],
        "difficulty": chance.choice(["easy", "medium", "hard"]),
        "critical": chance.random() < 0.01,
        "expect": expect,
    }


def _text(chance):
    return " ".join(chance.choices(WORDS, k=2 + int(chance.lognormvariate(2.5, 0.8))))


class Filler:
    def __init__(self, store, path):
        self._store, self._suite = store, load_suite(path)
        self._chance = random.Random(len(self._suite.cases))
        self._started = datetime.now(UTC) - timedelta(days=200)  # So that the goldens are due.
        self._texts = [_text(self._chance) for _ in range(997)]
        self._subjects = []
        self.trials = 0

    def fill(self, least_trials):
        suite, count = self._suite, len(self._suite.cases)
        whole = _described(suite)
        self._add("old", whole, label="v1")
        self._add("new", whole, label="v2", baseline="old", failing="case-7")
        baselines.promote(self._store.db, "old")
        self._add(
            "repeated", _described(replace(suite, name="flaky", cases=suite.cases[: count // 5])), repeats=5
        )
        self.add_long_trace(count // 50)
        self.add_judged()
        small = _described(replace(suite, name="small", cases=suite.cases[:SMALL_CASES]))
        self._add_series("small", small, max(count // 100, 2, least_trials // 2 // SMALL_CASES))
        self._add_series("large", whole, -(-(least_trials - self.trials) // count))

    def add_long_trace(self, turns):
        self._add(
            "long", _described(replace(self._suite, name="long", cases=self._suite.cases[:1])), turns=turns
        )

    def _add_series(self, name, described, runs):
        for number in range(runs):
            label = "main" if number % 3 else f"branch-{number % 97 // 4}"
            self._add(
                f"{name}-{number}",
                described,
                label=label,
                baseline=f"{name}-{number - 1}" if number else None,
            )

    def add_judged(self):
        """Every other case has a criterion, and one judged answer in fifty a label."""
        cases = tuple(
            replace(case, expect=replace(case.expect, criteria="Helps.")) if number % 2 else case
            for number, case in enumerate(self._suite.cases)
        )
        judged = _described(replace(self._suite, name="judged", cases=cases, judge=JUDGE))
        self._add("judged", judged, judge=JUDGE.digest, judge_models=JUDGE.models)
        given = {
            each: Label(self._chance.randint(3, 5), "made-up", self._started) for each in self._subjects[::50]
        }
        labels.save_labels(self._store.db, list(given.items()))

    def _add(self, id, described, *, repeats=1, turns=None, failing=None, **fields):
        suite, infos = described
        self._started += timedelta(seconds=1)
        verdict = self._chance.choice(["ship", "ship", "review", "block"])
        fields |= {"status": "finished", "finished_at": self._started, "repeats": repeats, "verdict": verdict}
        run = Run(
            id, suite.name, AgentInfo(suite.name, "python"), self._started, len(infos) * repeats, **fields
        )
        trials = (
            self._a_trial(case, repeat, turns, case.id == failing)
            for case in suite.cases
            for repeat in range(repeats)
        )
        self._store.import_run(run, infos, trials, suite)
        self.trials += run.planned

    def _a_trial(self, case, repeat, turns, fails):
        """Given `turns`, each has a tool result of 10 kB."""
        chance, steps = self._chance, []
        for turn in range(turns or int(chance.expovariate(0.6))):
            result = chance.randbytes(5000).hex() if turns else {"note": chance.choice(self._texts)}
            steps.append(ModelCall(turn, model="made-up", text=chance.choice(self._texts)))
            steps.append(ToolCall(turn, chance.choice(TOOLS[:3]), {"order_id": case.id}, result=result))
        used = {"latency_ms": chance.lognormvariate(6.5, 0.5), "cost_usd": chance.random() / 50}
        trace = Trace(
            chance.choice(self._texts), steps=tuple(steps), input_tokens=900, output_tokens=60, **used
        )
        passes = not fails and chance.random() < (
            0.5 if case.difficulty == "hard" and case.critical else 0.93
        )
        scores = [_a_score(f"contains[{case.expect.contains[0]}]", "correctness", passes)]
        if case.expect.forbidden_calls:
            scores.append(_a_score("forbidden_calls[delete_account]", "safety", chance.random() < 0.995))
        if case.expect.criteria:
            scores.append(self._a_judged_score())
        result = build_result(case.id, repeat, trace, scores, None)
        return Trial(replace(result, needs_review=waits_for_label(scores)), trace, tuple(scores), "made-up")

    def _a_judged_score(self):
        chance = self._chance
        mark = chance.choice([5, 5, 5, 4, 4, 2])
        marks = {"standard": mark, "reversed": mark if chance.random() < 0.95 else 1}
        votes = tuple(
            Vote(JUDGE.models[0], order, each, 0.9, chance.choice(self._texts))
            for order, each in marks.items()
        )
        self._subjects.append(chance.randbytes(12).hex())
        return score_of(
            Judgement("criteria", self._subjects[-1], JUDGE.digest, "rubric", 3, votes), Calibration()
        )


def _described(suite):
    return suite, describe_cases(suite, suite.cases)


def _a_score(check, dimension, passes):
    if passes:
        return Score(check, dimension, "passed", 1.0)
    return Score(check, dimension, "failed", 0.0, f"{check} did not hold")
