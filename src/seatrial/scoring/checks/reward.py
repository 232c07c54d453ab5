"""The check of the rewards that a Harbor task's tests wrote."""

from collections.abc import Iterator, Mapping
from statistics import fmean

from seatrial.core.harbor import least_rewards
from seatrial.core.score import Score
from seatrial.scoring.checks import Subject, scores
from seatrial.scoring.scores import decided, errored


@scores("reward")
def reward(subject: Subject) -> Iterator[Score]:
    assert subject.expect.reward is not None
    result = subject.trace.verification
    if result is None or not (result.rewards or result.reason):
        yield errored("reward", "the trace has no reward. Only a run of the task gives one")
    elif result.status == "errored":
        yield errored("reward", result.reason)
    elif not result.rewards:
        yield decided("reward", result.reason)
    else:
        yield _compared(
            subject, least_rewards(subject.expect.reward, result.rewards), result.rewards, result.reason
        )


def _compared(subject: Subject, least: Mapping[str, float], rewards: dict[str, float], why: str) -> Score:
    if missing := sorted(least.keys() - rewards.keys()):
        return errored("reward", f"the tests wrote no reward {missing[0]!r}, only {', '.join(rewards)}")
    low = [
        f"{name} is {rewards[name]:g}, below {each:g}" for name, each in least.items() if rewards[name] < each
    ]
    value = min(max(fmean(rewards[name] for name in least), 0), 1)
    reason = "; ".join(filter(None, [*low, why])) if low else ""
    return Score("reward", subject.dimension, "failed" if low else "passed", value, reason, rewards)
