"""What `import suite` puts in the place of a check that it cannot convert."""

from seatrial.core.case import Case
from seatrial.core.trace import Trace


def rewrite(case: Case, trace: Trace, check: str) -> bool:
    """Leaves the trial errored, so that the case cannot pass on its other checks alone."""
    raise NotImplementedError(f"rewrite or remove this imported check: {check}")
