"""Closeness in meaning to a golden answer."""

from typing import Annotated, ClassVar

import msgspec

from seatrial.core.base import Name, Record, Spec

LOCAL = "local"


class Similar(Spec, frozen=True):
    """A golden answer, which the agent's must resemble in meaning."""

    shorthand: ClassVar[str] = "text"

    text: Name
    """The golden answer."""
    at_least: Annotated[float, msgspec.Meta(gt=0, le=1)] = 0.8
    """The least cosine similarity that passes."""

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("the golden answer is blank. Give its text.")


class Embeddings(Spec, frozen=True):
    """The model that measures `similar_to`."""

    shorthand: ClassVar[str] = "model"

    model: Name = LOCAL
    """`local`, `local:MODEL` for another that fastembed knows, or `openai:MODEL`."""

    def __post_init__(self) -> None:
        provider, _, name = self.model.partition(":")
        if self.model != LOCAL and not (provider in (LOCAL, "openai") and name):
            raise ValueError(f"write the model {self.model!r} as local, local:MODEL or openai:MODEL")


class NearDuplicate(Record, frozen=True):
    case: str
    earlier: str
    """The most similar of the cases before it."""
    similarity: float
    same_checks: bool
