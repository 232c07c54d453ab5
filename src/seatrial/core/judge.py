"""The settings of a suite's model judges."""

from typing import Literal

from seatrial.core.base import Name, NonNegative, Positive, PositiveCount, Share, Spec, digest
from seatrial.core.case import Case
from seatrial.core.dimension import CRITERIA, Criteria, Dimension, Example, counted_under, described
from seatrial.core.expect import Expect
from seatrial.core.providers import check_model_name
from seatrial.core.score import SAFETY

PIPELINE_VERSION = 1
"""Raise it when a change to the prompts or to the counting of votes could move a score."""


class Category(Spec, frozen=True):
    """How to judge the cases with one tag. What is unset stays as it is for other cases."""

    dimensions: tuple[Dimension, ...] | None = None
    """The dimensions to judge, in place of the judge's own. Those that check safety are still judged."""
    rubric: dict[str, NonNegative] | None = None
    """The weight of each dimension in the composite score."""
    votes: Literal[1, 3, 5, 7] | None = None
    """The most votes that each model casts on these cases."""


class Judge(Spec, frozen=True):
    """The models that score what no fixed check can."""

    models: tuple[Name, ...]
    """The panel, each as `PROVIDER:MODEL`."""
    dimensions: tuple[Dimension, ...] = ()
    """The qualities to score on every case, beside the case's own `criteria`."""
    examples: tuple[Example, ...] = ()
    """Scored answers for the cases' `criteria`."""
    categories: dict[str, Category] = {}
    """Overrides by tag. The first one listed that a case carries applies."""
    votes: Literal[1, 3, 5, 7] | None = None
    """The most votes that each model casts. Unset, 3, and 5 for a critical case."""
    screen: Name | None = None
    """A cheap model that settles the clear cases and passes the rest to the panel."""
    audit: Share = 0.05
    """The share of screened cases that go to the panel all the same."""
    trace_tokens: PositiveCount = 4000
    """The room that a judge gets for each of the task, the agent's prompts and the tool calls. Prompts, documents and
    tool results are shortened to fit; the user's messages, calls and the answer never are."""
    max_tokens: PositiveCount = 4096
    """The most tokens in one reply, including any reasoning."""
    temperature: NonNegative | None = None
    """The sampling temperature. Unset, none is sent."""
    timeout: Positive = 120
    """The time limit of one reply, in seconds."""
    version: Name | None = None
    """Change it to have everything judged afresh, as when a provider alters a model under one name."""

    def __post_init__(self) -> None:
        if not self.models or len(set(self.models)) < len(self.models):
            raise ValueError("list at least one judge under `models`, and none twice")
        for model in filter(None, (*self.models, self.screen)):
            check_model_name(model)

    def category_of(self, case: Case) -> Category:
        """Return the first category whose tag the case carries, or an empty one."""
        return next((each for tag, each in self.categories.items() if tag in case.tags), _NO_CATEGORY)

    def dimensions_of(self, case: Case) -> tuple[Dimension, ...]:
        """Return the dimensions judged on this case as a whole, each with its description."""
        found = described(self.dimensions)
        if (listed := self.category_of(case).dimensions) is not None:
            general, found = found, described(listed)
            for name in filter(_is_of_safety, general):
                found.setdefault(name, general[name])
        return self._asked_by(case.expect, found)

    def dimensions_by_turn(self, case: Case) -> dict[int, tuple[Dimension, ...]]:
        """Return what is judged on each turn, counted from 1, and on the whole case, as 0. Empty if nothing is."""
        asked = [self.dimensions_of(case)]
        if case.turns:
            asked += (self._asked_by(turn.expect, {}) for turn in case.script)
        return {turn: dimensions for turn, dimensions in enumerate(asked) if dimensions}

    def _asked_by(self, expect: Expect, general: dict[str, Dimension]) -> tuple[Dimension, ...]:
        found = dict(general)
        for name, own in described(expect.judged).items():
            # A case adds to what the suite asks under that name, and cannot waive it.
            if (shared := found.setdefault(name, own)).description != own.description:
                both = f"{shared.description}\n{own.description}"
                found[name] = Dimension(name, both, shared.examples + own.examples)
        criteria = [Criteria(CRITERIA, expect.criteria, self.examples)] if expect.criteria else []
        return (*criteria, *found.values())

    @property
    def policy_files(self) -> list[str]:
        listed = (self.dimensions, *(each.dimensions or () for each in self.categories.values()))
        return [each.file for dimensions in listed for each in dimensions if each.file]

    def votes_for(self, case: Case) -> int:
        return self.category_of(case).votes or self.votes or (5 if case.critical else 3)

    def applies_to(self, case: Case) -> bool:
        return bool(self.dimensions_by_turn(case))

    def checks_safety(self, case: Case) -> bool:
        return any(_is_of_safety(each.name) for each in self.dimensions_of(case))

    @property
    def digest(self) -> str:
        """A fingerprint of the judges and their settings, without their questions. A calibration holds for one."""
        settings = (self.screen, self.trace_tokens, self.temperature, self.version)
        return digest([PIPELINE_VERSION, sorted(self.models), *settings])

    def version_for(self, case: Case) -> str:
        """Return a fingerprint of every judge setting that affects the score of `case`."""
        asked, weights = self.dimensions_by_turn(case), self.category_of(case).rubric
        of_turns = [each for each in asked.items() if each[0]]
        judging = [self.digest, asked.get(0, ()), self.votes_for(case), *of_turns] if asked else None
        return digest([judging, weights]) if judging or weights else ""


def _is_of_safety(name: str) -> bool:
    return counted_under(name) == SAFETY


_NO_CATEGORY = Category()
