import itertools
import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from seatrial.stats.sequential import BettingTest, supported_drop


def evidence(test):
    return math.exp(test._evidence)


@given(
    losses=st.lists(st.floats(0, 1), min_size=3, max_size=3),
    history=st.lists(st.sampled_from([-1.0, 0.0, 0.5, 1.0]), max_size=30),
    size=st.integers(1, 3),
    left=st.sampled_from([1, 50, math.inf]),
)
def test_at_the_margin_no_batch_raises_the_evidence_on_average(losses, history, size, left):
    """Exactly, over every choice of cases and every outcome. Each case loses a trial with its own chance."""
    margin, total = sum(losses) / 3, 0
    subsets = list(itertools.combinations(losses, size))
    for subset, lost in itertools.product(subsets, itertools.product([0, 1], repeat=size)):
        test = BettingTest(margin, 0.05)
        test.add(history)
        before = evidence(test)
        test.add([-float(each) for each in lost], left)
        chance = math.prod(loss if each else 1 - loss for loss, each in zip(subset, lost, strict=True))
        total += chance * evidence(test) / before / len(subsets)
    assert total <= 1 + 1e-9


def passes(rng, margin, old, new, pairs):
    test = BettingTest(margin, 0.05)
    for left in range(pairs, 0, -20):
        test.add([float((rng.random() < new) - (rng.random() < old)) for _ in range(20)], left)
        if test.passed:
            return True
    return False


@pytest.mark.parametrize("rate", [0.5, 0.9, 1.0])
def test_the_supported_drop_is_ruled_out_when_absent_and_seldom_when_there(rate):
    rng, drop = random.Random(rate), supported_drop(400, 2 * rate * (1 - rate))
    assert sum(passes(rng, drop, rate, rate, 400) for _ in range(300)) >= 255
    assert sum(passes(rng, drop, rate, rate - drop, 400) for _ in range(300)) <= 22
    assert sum(passes(rng, drop / 2, rate, rate, 400) for _ in range(100)) < 70
