from types import SimpleNamespace

from seatrial.runner.trial import runner


def test_busy_time_is_the_sum_of_the_trials_own(monkeypatch):
    """One trial runs from 10 to 20, and two others begin and end within it."""
    changes = {10: 1, 11: 1, 12: 1, 15: -1, 18: -1, 20: -1}
    monkeypatch.setattr(runner, "monotonic", iter(changes).__next__)
    counts = SimpleNamespace(_busy=0, _busy_seconds=0.0, _counted_at=0.0)
    assert [runner.TrialRunner._count_busy(counts, change) for change in changes.values()] == list(changes)
    assert (counts._busy, counts._busy_seconds) == (0, 10 + 4 + 6)
