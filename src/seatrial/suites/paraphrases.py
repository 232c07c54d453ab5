"""Add the variants in a suite's `paraphrases` file to its cases."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from seatrial.core.base import Name, Spec
from seatrial.core.case import Case
from seatrial.core.errors import did_you_mean
from seatrial.files.tables import read_rows
from seatrial.files.text import input_error
from seatrial.files.validate import validate

MODEL_WRITTEN = "model-written"


class Paraphrase(Spec, frozen=True):
    """A model's rewording of a case's input: one line of a suite's `paraphrases` file."""

    case: Name
    """The id of the case that was reworded."""
    original: str
    """The input that was reworded. A paraphrase of another input is out of date."""
    input: Name
    """The reworded input."""
    written_by: Name
    """The model that wrote it."""


def read_paraphrases(path: Path) -> Iterator[tuple[int | None, Paraphrase]]:
    if not path.exists():
        raise input_error(path, None, "There is no such file. `seatrial paraphrase` writes it.")
    for line, values in read_rows(path, known=Paraphrase.__struct_fields__):
        yield line, validate(values, Paraphrase, path, line)


def with_paraphrases(cases: Sequence[Case], path: Path) -> tuple[Case, ...]:
    """Insert each variant after its original, whose group and expectations it shares."""
    originals = {case.id: case for case in cases}
    variants: dict[str, list[Case]] = {}
    for line, paraphrase in read_paraphrases(path):
        case = originals.get(paraphrase.case)
        again = "Remove this line, or run `seatrial paraphrase` again."
        if case is None:
            hint = did_you_mean(paraphrase.case, originals)
            raise input_error(path, line, f"There is no case {paraphrase.case!r}.{hint} {again}")
        if case.text.strip() != paraphrase.original.strip():
            raise input_error(path, line, f"The input of {case.id!r} changed after it was reworded. {again}")
        own = variants.setdefault(case.id, [])
        own.append(_variant(case, len(own) + 1, paraphrase.input))
        if own[-1].id in originals:
            raise input_error(path, line, f"This variant's id, {own[-1].id!r}, is taken. Rename that case.")
    return tuple(
        each
        for case in cases
        for each in ([_grouped(case), *variants[case.id]] if case.id in variants else [case])
    )


def _grouped(case: Case) -> Case:
    return replace(case, group=case.group or case.id)


def _variant(case: Case, number: int, text: str) -> Case:
    variant = replace(_grouped(case), id=f"{case.id}~{number}", tags=(*case.tags, MODEL_WRITTEN))
    if isinstance(case.input, str):
        return replace(variant, input=text)
    last = max((at for at, message in enumerate(case.messages) if message.get("role") == "user"), default=-1)
    messages = (
        message | {"content": text} if at == last else message for at, message in enumerate(case.messages)
    )
    return replace(variant, input=tuple(messages))
