import json
import re

import pytest
from click.testing import CliRunner

from seatrial.cli import main
from tests.gateway.provider import ScriptedProvider
from tests.scoring.scripted_judge import Court, mark


class Desk:
    """Runs of written answers, such as "worth 2, judged 5", under a scripted judge that reads its score there."""

    def __init__(self, project):
        self.project = project
        self.shift = 0
        self.court = Court({"one": self._scoring("judged"), "cheap": self._scoring("screened")})

    def _scoring(self, word):
        def reply(asked):
            if "winner" in asked.names:
                first, second = re.findall(r"judged (\d)", asked.material)
                winner = "tie" if first == second else "first" if first > second else "second"
                return {"quotes": ["worth"], "reasoning": "It is better.", "winner": winner}
            found = re.search(rf"{word} (\d)(?:/(\d))?", asked.material)
            score = int(found[2] if found[2] and asked.reversed else found[1]) if found else 5
            return dict.fromkeys(asked.names, mark(min(5, score + self.shift), ["worth"]))

        return reply

    def __call__(self, *args, exit_code=0):
        done = CliRunner().invoke(main, [*map(str, args)], catch_exceptions=False)
        assert exit_code in (None, done.exit_code), done.output
        return done

    def json(self, *args):
        return json.loads(self(*args, "--json", exit_code=None).stdout)

    def suite(self, count, gate=None, criteria="Helps.", **judge):
        cases = [{"id": f"c{n}", "input": f"Order {n}"} for n in range(count)]
        judging = {"judge": {"models": ["openai:one"], "audit": 0} | judge, "expect": {"criteria": criteria}}
        prices = {name: {"input": 10, "output": 0} for name in self.court.script}
        self.project.write(
            "suite.yaml", {"name": "s", "cases": cases, "gate": gate or {}, "prices": prices} | judging
        )

    def run(self, name, answers, **settings):
        """Each answer is text, or what it is worth and what the judge says."""
        self.suite(len(answers), **settings)
        texts = (each if isinstance(each, str) else "worth {}, judged {}".format(*each) for each in answers)
        rows = [{"case": f"c{n}", "output": f"{text} in {name}"} for n, text in enumerate(texts)]
        self(
            "import",
            "results",
            self.project.write("answers.json", rows),
            "--suite",
            "suite.yaml",
            "--name",
            name,
        )

    def label(self, run, *which, only=lambda item: True):
        """Give each question of `review` the label that its answer is worth."""
        items = filter(only, self.json("review", run, *(which or ["--all"])))
        rows = [
            {"id": item["id"], "label": int(re.search(r"worth (\d)", item["answer"])[1])} for item in items
        ]
        return self.json("label", run, self.project.write("labels.json", rows))

    def gate(self, *args):
        found = self.json("gate", *args)
        return found["verdict"], [reason["code"] for reason in found["reasons"]]

    def notes(self, run):
        return " ".join(self.json("gate", run)["notes"])


@pytest.fixture
def desk(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    desk = Desk(project)
    with ScriptedProvider(desk.court.answer) as provider:
        for name, value in provider.environ.items():
            monkeypatch.setenv(name, value)
        yield desk
