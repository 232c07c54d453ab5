import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from seatrial.analysis.gate import compare, decide
from seatrial.analysis.summary import summarize
from seatrial.core.case import Case
from seatrial.core.expect import Expect, Ranking
from seatrial.core.trace import Trace
from seatrial.scoring.builtin import builtin_scores
from seatrial.stats.measures import ndcg, reciprocal_rank
from tests.verdict.runs import edited, outcome, run_of


def classifier(expected, given, **gate):
    labels = list(zip(expected, given, strict=True))
    run = run_of(["FP"[want == got] for want, got in labels], gate=gate)
    return edited(run, {n: {"label": each} for n, each in enumerate(labels)})


def status(output, **expect):
    (score,) = builtin_scores(Case("c", "input", Expect(**expect)), Trace(output))
    return score.status


@pytest.mark.parametrize("output", ["Spam", " SPAM.\n", '"spam"', {"label": "spam"}, '{"label": "Spam"}'])
def test_a_label_is_read_as_agents_write_it(output):
    assert status(output, label="spam") == "passed"


@pytest.mark.parametrize("output", ["not spam", "spam or ham", ["spam", "ham"], "", None, {"why": "spam"}])
def test_hedging_is_no_label(output):
    assert status(output, label="spam") == "failed"


@pytest.mark.parametrize("output", [["A", 2, "x"], "a, 2", "a\n2\n", '["a", 2]', {"ranking": ["a", "2"]}])
def test_a_ranking_is_read_as_agents_write_it(output):
    assert status(output, ranking=Ranking(("a", "2"))) == "passed"


@pytest.mark.parametrize("output", [["2", "a"], ["a", "a"], ["x", "a", "2"], [], None])
def test_a_worse_order_fails(output):
    assert status(output, ranking=Ranking(("a", "2"))) == "failed"


@pytest.mark.parametrize("relevant", [(), {"a": 0}, ("a", "A")])
def test_a_ranking_that_checks_nothing_or_repeats_is_refused(relevant):
    with pytest.raises(ValueError, match="item"):
        Ranking(relevant)


def test_ndcg_and_reciprocal_rank():
    gains = {"a": 3, "b": 1, "c": 0}
    assert ndcg(["c", "b", "a"], gains) == approx((1 / math.log2(3) + 3 / 2) / (3 + 1 / math.log2(3)))
    assert ndcg(["b", "a"], gains, k=1) == approx(1 / 3)
    assert [reciprocal_rank(["c", "x", "a"], gains, k) for k in (None, 2)] == [1 / 3, 0]


@given(st.dictionaries(st.sampled_from("abcde"), st.floats(0.01, 9), min_size=1), st.text("abcdex"))
def test_no_order_beats_the_ideal_one(gains, ranked):
    assert 0 <= ndcg(ranked, gains) <= ndcg(sorted(gains, key=gains.get, reverse=True), gains) == 1


def test_precision_recall_and_confusion():
    found = summarize(classifier("aaaabbc", "aabxbaa")).classification
    assert found.confusion == {"a": {"a": 2, "b": 1, "x": 1}, "b": {"a": 1, "b": 1}, "c": {"a": 1}}
    figures = [(each.precision, each.recall, each.f1) for each in found.classes.values()]
    assert figures == [(0.5, 0.5, 0.5), (0.5, 0.5, 0.5), (None, 0, 0)]
    assert (found.accuracy, found.macro_f1) == approx((3 / 7, 1 / 3))


@given(st.lists(st.tuples(*[st.sampled_from("abc")] * 3), min_size=1, max_size=30))
def test_a_comparison_shows_the_figures_of_the_summaries(rows):
    expected, *answers = zip(*rows, strict=True)
    runs = [classifier(expected, each) for each in answers]
    metrics, found = compare(*runs).metrics, summarize(runs[1]).classification
    assert (metrics["macro_f1"].candidate, metrics["accuracy"].candidate) == approx(
        (found.macro_f1, found.accuracy)
    )
    for label, each in found.classes.items():
        for kind in ("precision", "recall", "f1"):
            if compared := metrics.get(f"{kind}[{label}]"):
                assert compared.candidate == approx(getattr(each, kind))


def test_a_rare_class_can_block_while_accuracy_holds():
    expected, given = "s" * 20 + "h" * 980, "h" * 12 + "s" * 8 + "h" * 980
    baseline = classifier(expected, expected)
    assert decide(classifier(expected, given), baseline).decision == "ship"
    for metric in ("recall[S]", "f1[s]", "macro_f1"):
        assert decide(classifier(expected, given, metrics=(metric,)), baseline).decision == "block"
        assert outcome(decide(classifier(expected, given, min_metrics={metric: 0.9}))) == (
            "block",
            {"min_metrics"},
        )
        assert decide(classifier(expected, expected, metrics=(metric,)), baseline).decision == "ship"
    unused = classifier(expected, "h" * 1000, min_metrics={"precision[s]": 0.5})
    assert outcome(decide(unused)) == ("review", {"unmeasurable"})


def test_errors_count_against_a_class():
    run = classifier("s" * 4 + "h" * 96, "s" * 4 + "h" * 96, min_metrics={"recall[s]": 0.9})
    lost = {"status": "errored", "label": None, "dimensions": {}, "errored": ("correctness",)}
    assert outcome(decide(edited(run, {0: lost}))) == ("review", {"errors_could_decide"})


def test_the_interval_of_macro_f1_covers_no_change():
    rng = random.Random(0)
    covered = 0
    for _ in range(150):
        expected = rng.choices("abc", [6, 3, 1], k=60)
        answers = ([each if rng.random() < 0.8 else rng.choice("abc") for each in expected] for _ in range(2))
        found = compare(*(classifier(expected, each) for each in answers)).metrics["macro_f1"]
        covered += found.ci_low <= 0 <= found.ci_high
    assert covered >= 140


def test_a_ranker_is_gated_on_ndcg_though_every_trial_passes():
    old, new = (
        run_of("P" * 60, each={"measures": {"ndcg": value, "mrr": 1.0}}, gate={"metrics": ("ndcg",)})
        for value in (0.9, 0.7)
    )
    assert summarize(new).ranking == approx({"ndcg": 0.7, "mrr": 1})
    assert outcome(decide(new, old)) == ("block", {"significant_drop"})
    assert compare(new, old).metrics["ndcg"].winner == "candidate"


def test_a_crash_is_a_wrong_label_and_an_empty_ranking(project):
    project.write(
        "agent.py", "def run(task):\n    return {'label': 'a', 'ranking': ['x', 'y'][: 2 // int(task.input)]}"
    )
    cases = [{"id": n, "input": n, "expect": {"label": "A", "ranking": ["x", "y"]}} for n in "01"]
    project.write("suite.yaml", {"name": "batch", "agent": "agent.py:run", "cases": cases})
    found = project.json("run", "suite.yaml", exit_code=1)
    assert found["classification"]["confusion"] == {"a": {"": 1, "a": 1}}
    assert found["ranking"] == {"ndcg": 0.5, "mrr": 0.5}
