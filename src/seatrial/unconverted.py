"""The placeholder scorer that `import suite` writes for a check that it cannot convert."""

from seatrial.core.case import Case
from seatrial.core.trace import Trace


def rewrite(case: Case, trace: Trace, check: str) -> bool:
    """Always raise, so that the trial errors and the case cannot pass on its other checks alone."""
    raise NotImplementedError(f"rewrite or remove this imported check: {check}")
