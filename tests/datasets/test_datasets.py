import re

import pytest
import zstandard

from seatrial.authoring.datasets import Publication, cases_in, diff, publish, pull
from seatrial.core.case import Case
from seatrial.core.errors import InputError
from seatrial.core.held_out import redacted, with_known_labels
from seatrial.core.score import Result, Trial
from seatrial.core.trace import Trace
from seatrial.history.flaky import examine
from seatrial.runner.project import load_suite
from seatrial.store.datasets import versions_of
from seatrial.suites.digests import describe_cases
from tests.datasets.helper import AGENT, SUITE, support
from tests.pages.stored import a_trial, add_run

SECRET = "zebra"
HIDDEN = [
    {"id": "zebra-1", "input": "zebra crossing", "group": "zebra", "expect": {"contains": "zebra crossing"}},
    {"id": "zebra-2", "input": "a zebra", "critical": True, "expect": {"not_contains": "zebra"}},
]


def test_versions_never_change_and_pull_gives_the_same_cases(project, store):
    path = support(project)
    first = publish(store, Publication("refunds", "qa"), cases_in(store, path), "me")
    assert publish(store, Publication("refunds"), cases_in(store, path), "me") == first
    original = load_suite(path)
    path.write_text(SUITE.replace("Thank you.", "Ta.").replace("id: greeting", "id: hello"))
    second = publish(store, Publication("refunds"), cases_in(store, path), "me")
    assert (second.version, second.owner) == (2, "qa")
    found = diff(store, "refunds@1", "refunds")
    assert (found.added, found.removed, found.changed, found.unchanged) == (1, 1, 1, 1)
    assert [(each.key, each.before, each.after) for each in found.cases[1].changes] == [
        ("input", "Thank you.", "Ta.")
    ]
    for entry in ("out.yaml", "out.json", "out.jsonl", "{dataset: refunds@1}"):
        if entry.startswith("out"):
            pull(store, "refunds@1", project.folder / entry)
        path.write_text(f"{SUITE.partition('cases:')[0]}cases: [{entry}]")
        suite = load_suite(path)
        assert describe_cases(suite, suite.cases) == describe_cases(original, original.cases)
    with pytest.raises(InputError, match="exists"):
        pull(store, "refunds", project.folder / "out.yaml")
    assert versions_of(store.of_team("others")) == []
    with pytest.raises(InputError, match="may have been seen"):
        publish(store, Publication("refunds", held_out=True), [Case("a", "b")], "me")


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("{dataset: refunds}", "Give the version too"),
        ("{dataset: refunds@1}", "no dataset 'refunds'"),
        ("{id: 'held-out:a', input: b, expect: {contains: c}}", "Rename it"),
    ],
)
def test_a_bad_entry_names_its_line(project, entry, said):
    with pytest.raises(InputError, match=f"suite.yaml:3: .*{said}"):
        load_suite(project.write("suite.yaml", f"name: s\ncases:\n- {entry}"))


def test_a_held_out_set_decides_the_verdict_and_shows_only_totals(project, store, serve):
    path = support(project)
    for cases in (HIDDEN[:1], HIDDEN):
        hidden = project.write("hidden.json", cases)
        publish(store, Publication("exam", held_out=len(cases) == 1), cases_in(store, hidden), "me")
    hidden.unlink()
    path.write_text(SUITE.replace("gate:", "  - dataset: exam@2\ngate:"))
    project.write("agent.py", AGENT.replace("{task.input}", "{task.input.replace('a z', '')}"))
    project.seatrial("run", path, "--name", "good", exit_code=0)
    project.write("agent.py", AGENT)
    report = project.json("run", path, "--name", "bad", "--baseline", "good", exit_code=1)
    assert (report["trials"]["total"], report["verdict"]) == (5, "block")
    assert any(note.startswith("Held-out trials: 1 passed") for note in report["notes"])

    shown = [str(report)]
    for command in (
        "show bad", "show bad --trials --json", "compare good bad --json", "case list suite.yaml",
        "dataset diff exam@1 exam@2 --json", "export results bad --out results.jsonl", "rescore bad",
    ):  # fmt: skip
        done = project.seatrial(*command.split())
        assert done.returncode in (0, 1), done.stderr
        shown += [done.stdout, done.stderr]
    shown.append((project.folder / "results.jsonl").read_text())
    assert "held out" in project.seatrial("dataset", "pull", "exam", "--out", "a.yaml", exit_code=2).stderr
    assert "held-out" in project.seatrial("run", path, "--record", "tapes", exit_code=2).stderr

    http, run = serve(path).http, report["run"]
    case = next(each.case for each in store.results(run).results if each.violations)
    for url in (
        f"/runs/{run}", f"/runs/{run}/trials", f"/api/runs/{run}", f"/api/runs/{run}/trials",
        f"/compare?baseline=good&candidate={run}", "/cases", "/api/cases?suite=support",
        "/dataset?version=exam", "/dataset/diff?version=exam&since=exam@1", "/api/datasets/exam/diff?since=exam@1",
    ):  # fmt: skip
        shown.append(http.get(url).raise_for_status().text)
    for url in (
        "/api/datasets/exam/cases", "/dataset/download?version=exam", f"/api/case?suite=support&id={case}",
        f"/runs/{run}/trial?case={case}",
    ):  # fmt: skip
        assert http.get(url).status_code in (404, 422)
    assert re.findall(f".{{0,60}}(?:{SECRET}|held-out:|held-out%3A).{{0,20}}", "\n".join(shown)) == []

    files = [each for each in store.paths[0].rglob("*") if each.is_file() and each.parent.name != "datasets"]
    for file in files:
        content = file.read_bytes()
        assert SECRET.encode() not in (zstandard.decompress(content) if file.suffix == ".zst" else content), (
            file
        )


def test_a_held_out_label_counts_only_by_a_name_that_the_run_has():
    pairs = [("spam", "ham"), ("ham", "ham"), ("ham", "a zebra")]
    trials = [
        Trial(Result(f"held-out:{n}", 0, "failed", label=pair), Trace(), (), "")
        for n, pair in enumerate(pairs)
    ]
    stored = [redacted(each).result for each in trials]
    assert SECRET not in str(stored)
    assert [each.label for each in with_known_labels(stored)] == [*pairs[:2], ("ham", "(another answer)")]


def test_a_flaky_held_out_case_is_not_diagnosed(store):
    trials = [
        a_trial("held-out:a", fault="wrong" if repeat % 2 else None, repeat=repeat) for repeat in range(5)
    ]
    add_run(store, "run", trials, repeats=5)
    assert examine(store, "run").flaky == ()


def test_no_rare_tag_names_a_held_out_case(project, store):
    cases = [Case(id, id, tags=("common", f"ticket-{id}")) for id in "abc"]
    publish(store, Publication("exam", held_out=True), cases, "me")
    written = {"name": "s", "expect": {"contains": "yes"}, "cases": [{"dataset": "exam@1"}]}
    suite = load_suite(project.write("suite.yaml", written), store=store)
    assert {case.tags for case in describe_cases(suite, suite.cases)} == {("common",)}
