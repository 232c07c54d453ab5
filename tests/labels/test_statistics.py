import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from benchmarks import hanna, llmbar, tiering
from seatrial.stats.agreement import chance_of_association, effect_of, pearson, powered_mean, spearman

scores = st.integers(1, 5)


@given(
    st.lists(st.tuples(scores, scores), min_size=3, max_size=40),
    st.lists(scores, max_size=40),
    st.integers(0, 9),
)
def test_an_interval_is_ordered_and_on_the_scale(labelled, rest, crashed):
    labels, predicted = zip(*labelled, strict=True)
    found = powered_mean(labels, predicted, [*predicted, *rest], bounds=(1, 5), known_lowest=crashed)
    assert 1 <= found.low <= found.value <= found.high <= 5
    assert (found.low < found.high) == bool(rest)
    assert rest or found.value == pytest.approx((sum(labels) + crashed) / (len(labels) + crashed))


@pytest.mark.parametrize(("labels", "bad"), [(20, 0.1), (50, 0.03), (50, 0.1), (100, 0.05), (50, 0.4)])
def test_rare_failures_that_the_judge_misses_are_covered(labels, bad):
    random = np.random.default_rng(0)
    people = (np.arange(1000) >= 1000 * bad).astype(float)
    judge = np.maximum(people, np.arange(1000) % 2)
    draws = (random.choice(1000, labels, replace=False) for _ in range(400))
    found = [powered_mean(people[drawn], judge[drawn], judge, bounds=(0, 1)) for drawn in draws]
    assert np.mean([each.low <= people.mean() <= each.high for each in found]) >= 0.93


def test_an_effect_and_an_association_agree_with_scipy():
    cause, outcome = [1, 2, 3, 5, 8, 9], [2, 1, 4, 4, 7, 6]
    line, found = stats.linregress(cause, outcome), effect_of(cause, outcome, [3] * 6)
    assert (found.value, found.high - found.value) == pytest.approx(
        (line.slope, line.stderr * stats.t.ppf(0.975, 4))
    )
    assert effect_of(cause, outcome, cause) is None
    exact = stats.fisher_exact([[4, 1], [2, 5]], alternative="greater").pvalue
    first, second = [True] * 5 + [False] * 7, [True] * 4 + [False, True, True] + [False] * 5
    assert chance_of_association(first, second) == pytest.approx(exact)


@given(st.tuples(*[st.integers(0, 300)] * 4).filter(any))
def test_fishers_test_agrees_with_scipy(cells):
    answers = np.repeat([[True, True], [True, False], [False, True], [False, False]], cells, axis=0)
    expected = stats.fisher_exact([cells[:2], cells[2:]], alternative="greater").pvalue
    assert chance_of_association(*answers.T.tolist()) == pytest.approx(expected)


def test_calibrating_loads_the_slow_part_of_scipy_only_to_test_for_drift():
    code = "import sys, seatrial.verdict.judge.calibration; sys.exit('scipy.stats' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_correlations_agree_with_scipy_on_tied_scores():
    people, judge = [1, 2, 2, 3, 5, 5, 4], [2, 1, 3, 3, 4, 5, 5]
    assert pearson(people, judge) == pytest.approx(stats.pearsonr(people, judge).statistic)
    assert spearman(people, judge) == pytest.approx(stats.spearmanr(people, judge).statistic)


def test_made_up_pairwise_judges_get_their_known_figures(project):
    """`sound` errs on 4 of 40 pairs in both orders. `first` picks whichever answer it is shown first."""
    rows = [",".join(llmbar.COLUMNS)]
    for number in range(40):
        label, other = ("1", "2") if number % 2 else ("2", "1")
        choice = other if number < 4 else label
        rows += [f"sound,{label},{choice},{choice},10,20", f"first,{label},1,2,10,20"]
    reports = project.json("calibrate", "--recorded", project.write("pairs.csv", "\n".join(rows)))
    found = {each["judge"]: each["pairwise"] for each in reports}
    for judge, figures in {"sound": [0.9, 1, 0.8, 0], "first": [0.5, 0, 0, 1]}.items():
        each = found[judge]
        position = each["biases"]["position"]["value"]
        assert [each["accuracy"], each["order_agreement"], each["kappa"][0], position] == pytest.approx(
            figures
        )
    assert (found["sound"]["skill"], found["first"]["skill"]) == ("above_chance", "chance")


def test_llmbar_gives_the_published_figures(public_data, tmp_path):
    found, published = llmbar.check(public_data / "llmbar", tmp_path)
    assert [llmbar.matches(found[run], published[run]) for run in published] == [True] * 36
    for run, expected in json.loads((public_data / "llmbar" / "expected.json").read_text()).items():
        if not expected["no_verdict"] and expected["first_shown_wins"]:
            assert found[run]["kappa"][0] == pytest.approx(expected["cohen_kappa_original_order"])
            assert found[run]["biases"]["position"]["value"] == pytest.approx(
                2 * expected["first_shown_wins"] - 1
            )
    assert found["Adversarial/GPTInst/ChatGPT/Vanilla"]["skill"] == "chance"
    assert found["Adversarial/GPTInst/GPT-4/Vanilla"]["skill"] == "above_chance"


def test_labels_correct_a_judge_on_hanna(public_data):
    people, judge = hanna.ratings(public_data / "hanna")["Beluga-13B CH 1"]
    expected = json.loads((public_data / "hanna" / "expected.json").read_text())["judges"]["Beluga-13B CH 1"]
    assert pearson(people, judge) == pytest.approx(expected["pearson"])
    assert spearman(people, judge) == pytest.approx(expected["spearman"])
    found = hanna.measure(people, judge, 1000, np.random.default_rng(0))
    assert found.coverage >= 0.93 > found.raw_coverage
    assert found.width < 1
    assert found.error < found.raw_error / 2


async def test_calibration_stops_a_recorded_screen_that_is_fooled(public_data):
    playback = tiering.Playback(public_data / "llmbar" / "Adversarial" / "GPTInst")
    on, _, alone, naive, calibrated = await tiering.one_split(playback, "ChatGPT", seed=0)
    assert (on, calibrated) == (False, alone)
    assert naive.agreement < alone.agreement - 0.2
