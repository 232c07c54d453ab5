"""`Case` and `Evaluation` as users' Python gets them: the engine's types, with validation and display."""

from typing import TYPE_CHECKING, Any

from msgspec import StructMeta
from msgspec.structs import astuple

from seatrial.core import case, evaluation
from seatrial.core.errors import InputError, install_hint

if TYPE_CHECKING:
    from pathlib import Path


class _Validating(StructMeta):
    def __call__(cls, *values: Any, **fields: Any) -> case.Case:
        from seatrial.files.validate import validate
        from seatrial.suites.coercion import Coercion

        given = dict(zip(case.Case.__struct_fields__, values, strict=False))
        if twice := given.keys() & fields.keys():
            raise InputError(f"`{min(twice)}` is given twice. Keep one.")
        return validate(Coercion(None).coerce(given | fields), case.Case)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, case.Case)


class Case(case.Case, metaclass=_Validating, frozen=True):
    """One task for the agent. It takes what a case's YAML would hold, and raises `InputError` for a mistake."""

    if TYPE_CHECKING:

        def __init__(self, id: str, input: Any = ..., expect: Any = ..., **fields: Any) -> None: ...


class Evaluation(evaluation.Evaluation, frozen=True, dict=True):
    """A run with its verdict, summary and results, as `run` and `gate` return it. A notebook shows it as a table."""

    def rows(self) -> list[dict[str, Any]]:
        """A dict for each trial, with its input, output, tags and figures. Held-out cases are left out."""
        from seatrial.report.notebook import trial_rows
        from seatrial.store.store import open_store

        where = vars(self).get("store", {})
        with open_store(where.get("SEATRIAL_STORE"), artifacts=where.get("SEATRIAL_ARTIFACTS")) as store:
            return list(trial_rows(self, store))

    def to_pandas(self) -> Any:
        """`rows()` as a DataFrame. It needs pandas."""
        from seatrial.report.notebook import COLUMNS

        try:
            import pandas
        except ImportError:
            raise InputError(
                f"`to_pandas` needs pandas, and `rows` does not. {install_hint('pandas')}"
            ) from None
        rows = self.rows()
        return pandas.DataFrame(rows, columns=None if rows else COLUMNS)

    def _repr_html_(self) -> str:
        from seatrial.report.notebook import notebook_html

        return notebook_html(self, self.rows())


def with_store(found: evaluation.Evaluation, store: "str | Path | None") -> Evaluation:
    """Note where the trials are. That is no field, since the address of a store may hold a password."""
    from seatrial.store.location import locate

    made = Evaluation(*astuple(found))
    vars(made)["store"] = locate(store, None).variables
    return made
