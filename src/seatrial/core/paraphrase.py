"""A model's rewording of a case's input."""

from seatrial.core.base import Name, Spec


class Paraphrase(Spec, frozen=True):
    """One line of a suite's `paraphrases` file."""

    case: Name
    original: str
    """The input that was reworded. A paraphrase of another input is out of date."""
    input: Name
    written_by: Name
    """The model."""
