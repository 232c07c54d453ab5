"""What labels teach about a judge, and what that may and may not do to a verdict."""

import pytest
from msgspec.structs import replace

from seatrial.core.base import digest
from seatrial.core.dimension import Criteria
from seatrial.core.held_out import PREFIX
from seatrial.core.judgement import Calibration
from seatrial.store import labels
from seatrial.store.store import open_store
from tests.scoring.helper import make_case
from tests.scoring.scripted_judge import court

FAIR = [(5, 5), (4, 4), (2, 2), (1, 1)] * 6
KIND = [(4, 5), (3, 4), (2, 3), (1, 2)] * 6
HARSH = [(5, 4), (4, 3), (3, 2), (2, 1)] * 6
BLIND = [(5, 5), (1, 5)] * 6


def calibrated(desk, answers, **settings):
    desk.run("gold", answers, **{"votes": 1} | settings)
    desk.label("gold")
    return desk.json("calibrate", "gold")["standing"]


def test_a_verdict_says_when_its_judge_is_uncalibrated_or_alone(desk):
    desk.run("v1", [(5, 5)])
    assert "uncalibrated" in desk.notes("v1")
    assert "judged alone" in desk.notes("v1")
    assert "has a label" in desk("calibrate", "v1", exit_code=2).output
    standing = calibrated(desk, FAIR)
    assert (standing["dimensions"][0]["kappa"], standing["offsets"]) == (1, {})
    assert "uncalibrated" not in desk.notes("v1")
    assert "better than chance" in desk("calibrate", "gold").output


def test_a_judge_no_better_than_chance_ships_nothing_that_people_have_not_read(desk):
    desk.run("old", [(5, 5)] * 2)
    desk.run("v1", [(5, 5)] * 2)
    assert desk.gate("v1") == ("ship", [])
    desk.run("gold", BLIND, votes=1)
    desk.label("gold")
    assert desk.gate("v1") == ("review", ["judge_no_better_than_chance"])
    desk("compare", "old", "v1", exit_code=3)
    desk.label("v1")
    assert desk.gate("v1") == ("ship", [])
    assert desk.gate("v1", "--baseline", "old")[0] == "review"


def test_a_kind_judge_is_corrected_and_both_scores_are_kept(desk):
    desk.run("before", [(3, 4)])
    assert calibrated(desk, KIND)["offsets"] == {"criteria": -1}
    desk.run("after", [(3, 4)])
    assert desk.gate("before") == desk.gate("after") == ("block", ["min_correctness"])
    details = desk.json("show", "after", "--case", "c0")["checks"][0]["details"]
    assert (details["raw"], details["corrected"]) == (4, 3)


async def test_a_held_out_case_is_neither_screened_nor_corrected():
    case = replace(make_case({"criteria": "Helps."}), id=f"{PREFIX}1")
    async with court(one=[3], cheap=[5]) as judges:
        trial = await judges.score(
            case=case, calibration=Calibration({digest(Criteria("criteria", "Helps.")): 1})
        )
    assert trial.result.dimensions == {"correctness": 0.5}


def test_a_raised_score_alone_makes_no_ship(desk):
    assert calibrated(desk, HARSH)["offsets"] == {"criteria": 1}
    desk.run("v1", [(4, 3)])
    assert desk.gate("v1") == ("review", ["rests_on_correction"])
    assert desk.label("v1")["verdict"] == "ship"


def test_a_baseline_from_before_the_calibration_is_corrected_too(desk):
    desk.run("old", [(3, 4)] * 20 + [(4, 5)] * 5, votes=1)
    calibrated(desk, KIND)
    desk.run("same", [(3, 4)] * 20 + [(4, 5)] * 5, votes=1)
    desk.run("worse", [(1, 2)] * 20 + [(4, 5)] * 5, votes=1)
    assert desk.json("compare", "old", "same")["metrics"]["pass_rate"]["diff"] == 0
    # Corrected, both fail the same cases, which would hide the drop.
    assert desk.gate("worse", "--baseline", "old") == ("review", ["rests_on_correction"])


def test_an_exported_baseline_is_not_lowered_by_a_correction_that_stays_behind(desk, monkeypatch):
    calibrated(desk, KIND)
    desk.run("old", [(3, 4)] * 20, votes=1)
    desk("baseline", "export", "old", "--out", "old.json")
    monkeypatch.setenv("SEATRIAL_STORE", str(desk.project.folder / "elsewhere"))
    desk.run("worse", [(1, 2)] * 20, votes=1)
    assert desk.gate("worse", "--baseline", "old.json")[0] == "block"
    calibrated(desk, KIND)
    desk.run("same", [(3, 4)] * 20, votes=1)
    assert desk.gate("same", "--baseline", "old.json") == ("ship", [])
    desk.run("held", [(3, 4)] * 20, votes=1, gate={"min_correctness": 0.8})
    assert desk.gate("held", "--baseline", "old.json") == ("block", ["min_correctness"])


def test_labels_on_the_baseline_alone_excuse_no_failure(desk):
    desk.run("old", [(1, 5)] * 4 + [(5, 5)] * 16, votes=1)
    desk.label("old", only=lambda item: "worth 1" in item["answer"])
    desk.run("new", [(1, 1)] * 4 + [(5, 5)] * 16, votes=1)
    assert desk.gate("new", "--baseline", "old") == ("review", ["rests_on_correction"])
    desk.label("new", only=lambda item: "worth 1" in item["answer"])
    assert desk.gate("new", "--baseline", "old") == ("ship", [])


def test_only_a_whole_random_sample_corrects_or_gives_an_interval(desk):
    desk.run("v1", KIND * 3, votes=1)
    desk.label("v1", only=lambda item: "worth 1" not in item["answer"])
    found = desk.json("calibrate", "v1")
    assert (found["means"], found["standing"]["offsets"]) == ([], {})
    assert "uncalibrated" in desk.notes("v1")

    sample = desk.json("review", "v1", "--sample", 40)
    assert len(sample) == 40
    assert {each["id"] for each in desk.json("review", "v1", "--sample", 10)} < {
        each["id"] for each in sample
    }
    desk.label("v1", "--sample", 40)
    desk("review", "v1", "--sample", 70)
    found = desk.json("calibrate", "v1")
    (mean,) = found["means"]
    assert (mean["trials"], mean["mean"]["n"], found["standing"]["offsets"]) == (72, 40, {"criteria": -1})
    assert mean["mean"]["low"] < mean["mean"]["value"] == pytest.approx(2.5)
    assert "people would give criteria 2.50 of 5" in desk.notes("v1")


def test_a_sample_that_people_mostly_fail_holds_back_the_whole_run(desk):
    desk.run("v1", [(1, 5)] * 60, votes=1, gate={"min_correctness": 0.5})
    desk.label("v1", "--sample", 10)
    assert desk.gate("v1")[1] == ["judge_no_better_than_chance"]
    desk.run("gold", FAIR * 3, votes=1)
    desk.label("gold")
    assert desk.gate("v1") == ("review", ["labels_miss_threshold"])


def test_drift_is_found_by_asking_again_and_the_correction_follows_it(desk):
    calibrated(desk, [(4, 4), (3, 3), (2, 2), (1, 1)] * 6)
    assert desk.json("calibrate", "gold", "--ask-again")["standing"]["drift"] == []
    desk.shift = 1
    standing = desk.json("calibrate", "gold", "--ask-again")["standing"]
    assert (len(standing["drift"]), standing["offsets"]) == (1, {"criteria": -1})
    assert "drifted" in desk.notes("gold")


@pytest.mark.parametrize(("screened", "stays_on"), [("{0}", True), ("5", False)])
def test_a_screen_that_loses_agreement_is_turned_off(desk, screened, stays_on):
    judge = {"screen": "openai:cheap", "votes": 1}
    desk.run("v1", ["worth 1, judged 1, screened 5"], **judge)
    answers = [f"worth {{0}}, judged {{0}}, screened {screened}".format(worth) for worth in [5, 1] * 12]
    assert calibrated(desk, answers, **judge)["screening"] == stays_on
    desk("rescore", "gold", exit_code=1)
    assert desk.json("calibrate", "gold")["standing"]["screening"] == stays_on
    assert desk.gate("v1")[0] == ("ship" if stays_on else "review")
    desk.suite(1, **judge)
    desk("rescore", "v1", exit_code=0 if stays_on else 1)


@pytest.mark.parametrize("mended", [False, True])
def test_a_screen_stays_off_under_other_settings_until_it_is_measured_again(desk, mended):
    judge = {"screen": "openai:cheap", "votes": 1}
    answers = [f"worth {worth}, judged {worth}, screened 5" for worth in [5, 1] * 12]
    desk.run("early", answers[1:2], **judge, version="2")
    assert not calibrated(desk, answers, **judge)["screening"]
    assert desk.gate("early")[0] == "review"
    desk.run("late", answers[1:2], **judge, version="2")
    assert desk.gate("late")[0] == "block"
    desk.suite(len(answers), **judge, version="2")
    desk("rescore", "gold", exit_code=1)
    assert not desk.json("calibrate", "gold")["standing"]["screening"]
    if mended:
        desk.court.script["cheap"] = desk.court.script["one"]
    assert desk.json("calibrate", "gold", "--ask-again")["standing"]["screening"] == mended


def test_another_screen_is_not_turned_off_with_the_first(desk):
    answers = [f"worth {worth}, judged {worth}, screened 5" for worth in [5, 1] * 12]
    assert not calibrated(desk, answers, screen="openai:cheap", votes=1)["screening"]
    desk.run("other", answers[:1], screen="openai:one", votes=1)
    assert "Screening is off" not in desk.notes("other")


def test_recorded_scores_show_each_bias(desk):
    rows = [
        f"m,{2 + n % 2},{2 + n % 2 + n // 2 % 2 + 0.5 * own},{1.75 + n % 2 + n // 2 % 2 + 0.5 * own},"
        f"{100 * 2 ** (n // 2 % 2)},{'m-2025-01-31' if own else 'other'}"
        for own in (0, 1)
        for n in range(8)
    ]
    desk.project.write(
        "r.csv", "\n".join(["Judge,Human,Score,Swapped score,Length,Author", *rows, "m,3,0,,,"])
    )
    options = ("calibrate", "--recorded", "r.csv", "--column", "label=Human")
    (found,) = desk.json(*options)[0]["dimensions"]
    biases = {name: each["value"] for name, each in found["biases"].items()}
    assert biases == {"position": 0.25, "length": 1, "self_preference": 0.5}
    assert (found["offset"]["value"], found["labels"], found["unscored"]) == (-0.75, 17, 1)
    assert "+1.00" in desk(*options).output


@pytest.mark.parametrize(
    "change",
    [
        {"version": "2"},
        {"trace_tokens": 4001},
        {"models": ["openai:one", "openai:cheap"]},
        {"models": ["openai:cheap"], "screen": "openai:one"},
    ],
)
def test_other_settings_do_not_clear_a_useless_model(desk, change):
    calibrated(desk, BLIND)
    desk.run("v1", [(5, 5)] * 2, **change)
    assert desk.gate("v1") == ("review", ["judge_no_better_than_chance"])
    assert desk.label("v1")["verdict"] == "ship"


def test_another_dimension_does_not_clear_a_useless_model(desk):
    calibrated(desk, BLIND)
    desk.run("v1", [(5, 5)] * 2, dimensions=["completeness"])
    desk.label("v1", only=lambda item: item["dimension"] == "criteria")
    assert desk.gate("v1") == ("review", ["judge_no_better_than_chance"])


def test_another_model_or_new_labels_clear_it(desk):
    calibrated(desk, BLIND)
    desk.run("other", [(5, 5)] * 2, models=["openai:cheap"])
    assert desk.gate("other") == ("ship", [])
    desk.run("mended", FAIR, votes=1, version="2")
    desk.label("mended")
    desk.run("v1", [(5, 5)] * 2, version="2")
    assert desk.gate("v1") == ("ship", [])


def test_answers_of_nearly_one_length_show_no_length_bias(desk):
    rows = [f"m,3,{3 + n % 2},{100 + n % 2}" for n in range(16)]
    desk.project.write("r.csv", "\n".join(["judge,label,score,length", *rows]))
    (found,) = desk.json("calibrate", "--recorded", "r.csv")[0]["dimensions"]
    assert found["biases"].get("length") is None


def test_a_correction_applies_only_to_the_question_it_was_learnt_on(desk):
    desk.run("other", [(4, 4)] * 10, votes=1, criteria="Rhymes.")
    calibrated(desk, KIND)
    assert desk.gate("other") == ("ship", [])
    assert "uncalibrated" in desk.notes("other") and "corrected" not in desk.notes("other")

    desk.run("poems", HARSH, votes=1, criteria="Rhymes.")
    desk.label("poems")
    poems, gold = (desk.json("calibrate", run)["standing"] for run in ("poems", "gold"))
    assert (poems["offsets"], gold["offsets"], gold["drift"]) == ({"criteria": 1}, {"criteria": -1}, [])


def test_a_correction_from_the_release_is_kept_for_its_own_question(desk):
    desk.run("other", [(4, 4)], votes=1, criteria="Rhymes.")
    desk.run("same", [(3, 4)], votes=1)
    calibrated(desk, KIND)
    with open_store() as store:
        judge = store.find_run("gold").judge
        history = labels.history_of(store.db, judge)
        [sample] = history.samples
        sample = replace(sample, random=tuple(replace(each, rubric="") for each in sample.random))
        standing = replace(history.standing, offsets={"criteria": -1}, questions={})
        labels.save_history(store.db, judge, labels.JudgeHistory(standing, history.models, (sample,)))
    assert (desk.gate("other")[0], desk.gate("same")[0]) == ("ship", "block")


def test_a_judge_that_passes_most_bad_answers_is_too_lenient_to_ship_on(desk):
    [found] = calibrated(desk, [(5, 5)] * 30 + [(1, 5)] * 6 + [(1, 1)] * 4)["dimensions"]
    assert (found["skill"], found["bad"], found["bad_passed"]) == ("above_chance", 10, 6)
    said = desk("calibrate", "gold").output
    assert "too lenient" in said and "better than chance" not in said
    desk.run("v1", [(5, 5)])
    assert desk.gate("v1") == ("review", ["judge_too_lenient"])
    desk.run("other", [(5, 5)], criteria="Rhymes.")
    assert desk.gate("other") == ("ship", [])


def test_an_unfinished_draw_says_how_far_it_is_and_can_be_cancelled(desk):
    desk.run("v1", KIND, votes=1)
    desk.label("v1", "--sample", 5)
    last = {each["id"] for each in desk.json("review", "v1", "--sample", 12)}
    last -= {each["id"] for each in desk.json("review", "v1", "--sample", 11)}
    desk.label("v1", "--sample", 12, only=lambda item: item["id"] not in last)
    assert "11 of 12 trials drawn at random" in desk("calibrate", "v1").output
    assert desk.json("review", "v1", "--cancel-sample") == []
    assert desk.json("calibrate", "v1")["sample"] == {"trials": 11, "labelled": 11}
    assert len(desk.json("labels", "v1")) == 11
