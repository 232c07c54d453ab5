"""Describe how an agent's process ended, as a trial's ending and its detail."""

import signal

from seatrial.core.agent import Limits
from seatrial.core.trace import Ending

MAX_DETAIL = 2000

Stop = tuple[Ending, str]


def over_memory(limits: Limits) -> Stop:
    return "limit", f"The agent used more than {limits.memory_mb} MB of memory (limits.memory_mb)."


def over_processes(limits: Limits) -> Stop:
    return "limit", f"The agent ran more than {limits.processes} processes and threads (limits.processes)."


def over_cpu(seconds: float) -> Stop:
    return "limit", f"The agent used more than {seconds:g} s of CPU time (limits.cpu_seconds)."


def over_output(limits: Limits) -> Stop:
    return "limit", f"The agent's output was larger than {limits.output_kb} KB (limits.output_kb)."


def from_shell(code: int) -> int:
    """A shell reports a death by signal as 128 plus its number; Python, as minus that number."""
    return 128 - code if code - 128 in set(signal.Signals) else code


def describe_exit(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = signal.Signals(-code).name if -code in set(signal.Signals) else f"signal {-code}"
    return f"was killed by {name}"


def exited(code: int, log: str) -> Stop:
    last_line = log.rstrip().rpartition("\n")[2].strip()[:200]
    said = f" It last printed: {last_line}" if last_line else ""
    return "crashed", f"The agent {describe_exit(code)}{'' if code else ' before it answered'}.{said}"
