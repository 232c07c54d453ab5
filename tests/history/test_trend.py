import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from seatrial.core.run import AgentInfo
from seatrial.history.trend.analysis import trend
from seatrial.history.trend.report import CaseChanges, SettingChange, alarm_sentence, all_clear
from seatrial.stats.series import prediction_limit, rising_p
from tests.history.runs import outcomes, passing, save


def of_rates(*counts):
    return trend(outcomes(passing(count)) for count in counts)


def kinds(found):
    return [(alarm.kind, alarm.metric) for alarm in found.alarms]


def test_a_drop_is_judged_by_the_prediction_interval_of_the_last_five_runs():
    # Their mean is 80 and their standard deviation 1.58, and 80 - 2.776 * 1.58 * sqrt(1.2) is 75.19.
    earlier = (20, 78, 82, 79, 81, 80)
    assert of_rates(*earlier, 76).alarms == of_rates(*earlier, 99).alarms == ()
    [alarm] = of_rates(*earlier, 75).alarms
    assert (alarm.runs, alarm.cases) == (5, 100)
    assert (alarm.before, alarm.after, alarm.limit) == pytest.approx((0.8, 0.75, 0.7519), abs=1e-4)


def test_after_equal_runs_one_lost_case_is_no_alarm_and_two_are():
    assert kinds(of_rates(*[100] * 5, 99)) == []
    assert kinds(of_rates(*[100] * 5, 98)) == [("sudden", "pass_rate")]


def test_too_little_history_is_said_to_be_so():
    found = of_rates(90, 90, 10)
    assert (found.alarms, found.points[-1].compared_with, found.drift_runs) == ((), 0, 0)


def test_slow_drift_is_found_though_no_run_stands_out():
    counts = (90, 91, 89, 90, 88, 89, 87, 88, 86, 87, 85, 86, 85)
    found = of_rates(*counts)
    assert kinds(found) == [("drift", "pass_rate")]
    assert not any(point.alarms for point in found.points)
    assert of_rates(*reversed(counts)).alarms == ()


def test_a_lasting_drop_is_dated_and_stated_in_measured_figures():
    counts = (95, 94, 96) * 4 + (60, 62, 58)
    found = trend(outcomes(passing(count), f"r{day}") for day, count in enumerate(counts))
    [alarm] = found.alarms
    assert (alarm.kind, alarm.began.run, alarm.runs) == ("lasting", "r12", 3)
    assert "60.0% on average and 58.0% in the newest, against 95.1% before" in alarm_sentence(alarm)
    assert all_clear(found) == []
    assert of_rates(*counts, 95, 94).alarms == of_rates(*counts[:13], 95, 95).alarms == ()
    assert kinds(of_rates(*[60] * 10, *counts)) == [("lasting", "pass_rate")]


def test_a_small_run_does_not_hide_a_lasting_drop():
    runs = [passing(count, 100) for count in [95] * 12 + [60] * 3]
    assert ("lasting", "pass_rate") in kinds(trend(map(outcomes, [*runs, passing(10, 10)])))


def test_a_slide_is_dated_and_ends_at_the_newest_runs_figure():
    counts = (95, 94, 96) * 3 + (90, 85, 79, 73, 68, 62, 56, 50)
    found = trend(outcomes(passing(count), f"r{day}") for day, count in enumerate(counts))
    [alarm] = (each for each in found.alarms if each.began)
    assert (alarm.kind, alarm.began.run) == ("drift", "r9")
    assert "from 95.0% to 50.0%" in alarm_sentence(alarm)


def test_changed_goldens_are_marked_and_are_no_regression():
    steady = [outcomes(passing(100)) for _ in range(5)]
    found = trend([*steady, outcomes(passing(80) + "0", edited=range(80, 100))])
    assert found.points[-1].case_changes == CaseChanges(goldens=20, edited=0, added=1, removed=0)
    assert (found.alarms, found.points[-1].compared_with) == ((), 5)
    [alarm] = trend([*steady, outcomes(passing(40), edited=range(80, 100))]).alarms
    assert (alarm.cases, alarm.after) == (80, 0.5)


def test_an_outage_is_no_drop_and_does_not_blind_later_runs():
    found = trend(map(outcomes, [*[passing(90)] * 5, "e" * 100, passing(60)]))
    outage = found.points[-2]
    assert (outage.metrics["pass_rate"], outage.errored, outage.alarms) == (None, 100, ())
    assert kinds(found) == [("sudden", "pass_rate")]


def test_configuration_changes_are_named():
    def configured(label, version, model):
        settings = {"options": {"label": label}, "env": {"MODEL": model, "REGION": "eu"}}
        return outcomes("1", agent=AgentInfo("bot", "python", version), label=label, settings=settings)

    found = trend([configured("a", "1", "small"), configured("b", "2", "large")])
    assert found.points[1].changes == (
        SettingChange("agent.version", "1", "2"),
        SettingChange("env.MODEL", "small", "large"),
    )


USUAL = {
    "latency_ms": 1000,
    "model_ms": 600,
    "model_calls": 2,
    "tool_ms": 300,
    "tool_calls": 3,
    "output_tokens": 50,
}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model_ms": 1200}, "provider"),
        ({"tool_ms": 900}, "tools"),
        ({"model_ms": 1200, "model_calls": 4}, "agent"),
        ({"model_ms": 1200, "output_tokens": 100}, "agent"),
        ({"tool_ms": 900, "tool_calls": 9}, "agent"),
        ({"model_ms": 1200, "output_tokens": None}, "provider"),
        ({}, "agent"),
    ],
)
def test_a_slowdown_is_put_down_to_its_cause(change, cause):
    runs = [*[USUAL] * 5, USUAL | change | {"latency_ms": 1600}]
    [alarm] = trend(outcomes("11", each=each, sandbox="namespace") for each in runs).alarms
    assert (alarm.slowdown.cause, getattr(alarm.slowdown, f"{cause}_ms")) == (cause, pytest.approx(600))
    [imported] = trend(outcomes("11", each=each) for each in runs).alarms
    assert imported.slowdown is None


@pytest.mark.parametrize(
    ("usual", "now", "alarms"),
    [
        ({"latency_ms": 1}, {"latency_ms": 5}, []),
        ({"cost_usd": 1.0}, {"cost_usd": 1.05}, []),
        ({"cost_usd": 1.0}, {"cost_usd": None}, []),
        ({"cost_usd": 0.0}, {"cost_usd": 0.5}, [("sudden", "cost_usd")]),
        ({"dimensions": {"safety": 1}}, {"failed": ("safety",)}, [("sudden", "safety")]),
    ],
)
def test_only_changes_that_matter_raise_alarms(usual, now, alarms):
    assert kinds(trend(outcomes("1111", each=each) for each in [*[usual] * 5, now])) == alarms


def test_unchanged_runs_seldom_raise_an_alarm():
    draw = random.Random(1).random
    histories = ([sum(draw() < 0.8 for _ in range(30)) for _ in range(10)] for _ in range(200))
    assert sum(bool(trend(outcomes(passing(n, 30)) for n in each).alarms) for each in histories) <= 10


def test_the_prediction_limit_is_crossed_as_often_as_it_says():
    draw = random.Random(2).gauss
    crossed = sum(draw() > prediction_limit([draw() for _ in range(5)], 0.05) for _ in range(4000))
    assert 160 < crossed < 240


@given(st.lists(st.integers(0, 6), min_size=8, max_size=30).filter(lambda values: len(set(values)) > 1))
def test_the_drift_test_is_kendalls_with_a_correction_for_continuity(values):
    uncorrected = stats.kendalltau(range(len(values)), values, method="asymptotic", alternative="greater")
    assert uncorrected.pvalue < rising_p(values) < uncorrected.pvalue + 0.1


def test_the_command_reads_whole_runs_and_keeps_text_as_text(project):
    label = "[bold]\x1b[31mmain"
    save(
        *(outcomes(passing(n), f"r{day}", day=day, label=label) for day, n in enumerate([90, 91, 90, 89, 50]))
    )
    save(outcomes(passing(1), "part", day=9, partial=True), outcomes("1", "other", suite="sales"))
    assert "'sales'" in project.seatrial("trend", exit_code=2).stderr
    shown = project.seatrial("trend", "support", exit_code=0).stdout
    assert "Pass rate is 50.0% in the newest run" in shown
    assert "[bold]\\x1b[31mmain" in shown
    assert [each["run"] for each in project.json("trend", "support", "--last", 2)["points"]] == ["r3", "r4"]
