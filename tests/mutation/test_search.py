import random

from seatrial.authoring.mutation.search import Search


def search(chance, usual, mutated, budget=10_000):
    """Run to the end. `usual` has each case's failure rate, and `mutated` each mutant's exceptions to those."""
    found = Search()
    for number in range(len(mutated)):
        found.add_mutant(list(usual), f"rule {number}")
    while wanted := found.next_round(min(64, budget)):
        budget -= len(wanted)
        rates = [
            ({} if mutant is None else mutated[mutant]).get(case, usual[case]) for mutant, case in wanted
        ]
        found.record([(each, chance.random() >= rate) for each, rate in zip(wanted, rates, strict=True)])
    return [found.status(mutant) for mutant in range(len(mutated))]


def test_noise_is_not_a_catch_at_any_rate():
    chance, usual = random.Random(0), {"a": 0.1, "b": 0.3, "c": 0.5, "d": 0.8}
    statuses = [status for _ in range(40) for status in search(chance, usual, [{}] * 5)]
    assert statuses.count("caught") <= 2
    assert statuses.count("missed") >= 150


def test_a_real_fault_is_caught_through_noise():
    chance, usual = random.Random(0), dict.fromkeys("abcdefg", 0.1)
    statuses = [status for _ in range(20) for status in search(chance, usual, [{id: 0.9} for id in usual])]
    assert statuses.count("caught") >= 135


def test_a_case_that_always_fails_decides_nothing():
    assert search(random.Random(0), {"a": 1}, [{}]) == ["undecided"]


def test_a_small_budget_finishes_some_mutants_before_it_spreads_over_all():
    usual = dict.fromkeys(map(str, range(100)), 0)
    statuses = search(random.Random(0), usual, [{}] * 40, budget=1000)
    assert statuses.count("missed") >= 3
    assert set(statuses) == {"missed", "undecided"}
