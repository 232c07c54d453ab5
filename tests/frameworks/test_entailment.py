"""The real entailment model, which is downloaded once."""

import pytest

from benchmarks.similarity_pairs import TUNING
from seatrial.scoring.entailment import load_entailment
from seatrial.scoring.similarity import contradiction


@pytest.fixture
def model(monkeypatch):
    monkeypatch.delenv("SEATRIAL_ENTAILMENT_MODEL")
    return load_entailment()


@pytest.mark.parametrize(
    ("premise", "claim", "by_transformers"),
    [
        ("Your parcel was returned by the courier.", "Your parcel was handed to the courier.", 0.508653),
        ("Café 5 costs €4,000.50 — 退款 🙂 ꙮꙮ.", "The café is cheap.", 0.992495),
        ("The shop opens at nine on weekdays. " * 20, "The shop opens late on some days. " * 12, 0.006263),
    ],
    ids=["short", "unknown characters", "far tokens"],
)
def test_it_computes_what_the_transformers_library_does(model, premise, claim, by_transformers):
    assert model.contradicts(premise, claim) == pytest.approx(by_transformers, abs=1e-4)


def test_a_wrong_answer_contradicts_and_a_rewording_does_not(model):
    others = [
        (
            "Ihre Bestellung wird erstattet.",
            "Wir erstatten Ihre Bestellung.",
            "Ihre Bestellung wird nicht erstattet.",
        ),
        (
            "Your refund will arrive on Friday.",
            "I'm sorry your order did not arrive. You will get your refund on Friday.",
            "Your refund will arrive on Friday. Correction: it will come on Monday.",
        ),
    ]
    for reference, same, wrong in (*TUNING, *others):
        assert contradiction(model, reference, same) is None
        assert contradiction(model, reference, wrong), wrong
