"""What a topic module lists in `ROWS`. It also has `write(folder, count)`, which makes the rows' input."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Row:
    line: str
    """Any variables, then `seatrial`, `pytest` or `python` and its arguments. `{count}` is the size."""
    _: KW_ONLY
    exits: tuple[int, ...] = (0,)
    flat: bool = False
    """Its job is the same at every size, as when it reads one case."""
    most: int | None = None
    """The largest size at which it is run."""
    needed: bool = False
    """Later rows of its topic read what it writes, so it runs whenever one of them is chosen."""
    covers: tuple[str, ...] = ()
    """The public Python names that it times, such as `seatrial.gate`."""
