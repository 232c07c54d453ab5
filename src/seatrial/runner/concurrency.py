"""Choose how many trials run at once, when the user has not said."""

import math
import os
import resource
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from time import monotonic

from seatrial.core.case import Case
from seatrial.core.score import Trial
from seatrial.providers.window import is_nearby
from seatrial.runner.options import FIRST_CONCURRENCY
from seatrial.runner.trial.runner import TrialRunner

_FIRST_IF_NEARBY = 2
_MOST_GROWTH = 4
_MOST_SLOWDOWN = 0.25
"""The share of a trial's latency that may be due to the other trials."""
_HARMLESS_MS = 50
_FILES_A_SLOT = 24
_RERUNS = 2
_CGROUP_MEMORY = (
    ("memory.max", "memory.current"),
    ("memory/memory.limit_in_bytes", "memory/memory.usage_in_bytes"),
)
"""A container's limit and use, in the two versions of cgroups."""


class Concurrency:
    """Raises the number of trials while they mostly wait, and lowers it when they slow each other down.

    A trial's own time is its latency less its model calls. Those have their own limit, in `Window`.
    """

    def __init__(self, runners: Sequence[TrialRunner], usd_left: Callable[[], float]) -> None:
        self._runners, self._usd_left = runners, usd_left
        self._windows = windows = runners[0].windows
        open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        self._most = min(each.most_slots for each in runners)
        if open_files > 0:
            self._most = min(self._most, max(FIRST_CONCURRENCY, open_files // _FILES_A_SLOT // len(runners)))
        for each in runners:
            each.widen(self._most, windows, self._is_spoilt)
        self.limit = min(FIRST_CONCURRENCY, self._most)
        """What this machine and the budget allow."""
        endpoints = (each.endpoint for each in runners[0].providers.values())
        nearby = any(is_nearby(each.base_url) for each in endpoints if not each.problem)
        self.wanted = min(_FIRST_IF_NEARBY, self.limit) if nearby else self.limit
        """How many trials should run now. It is lower while calls wait for their provider."""
        self._running = self._finished = 0
        self._round: list[tuple[float, float]] = []
        """The latency and own time of each trial that began since the limit was last chosen."""
        self._chosen_at = monotonic()
        self._usual_own_ms = 0.0
        self._spare_at_first = _spare_bytes()
        self._reruns: Counter[tuple[str, int]] = Counter()

    def update(self, running: int) -> None:
        """Follow the providers' queues. Call it many times a second."""
        self._running = running
        if waiting := sum(each.waiting for each in self._windows.values()):
            served = max(1, running - waiting)
            self.wanted = min(self.limit, served + max(1, served // 4))
        else:
            self.wanted = min(self.limit, 2 * self.wanted)

    def finished(self, trial: Trial, began: float) -> None:
        self._finished += 1
        if began < self._chosen_at:
            return
        self._round.append((trial.trace.latency_ms or 0, _own_ms(trial)))
        if len(self._round) >= max(2, self.limit // 2):
            latency_ms, own_ms = map(fmean, zip(*self._round, strict=True))
            self._choose(self._next_limit(latency_ms, own_ms))

    def _next_limit(self, latency_ms: float, own_ms: float) -> int:
        if self.limit <= FIRST_CONCURRENCY or own_ms < self._usual_own_ms:
            self._usual_own_ms = own_ms
        if own_ms - self._usual_own_ms > max(_HARMLESS_MS, _MOST_SLOWDOWN * latency_ms):
            return max(FIRST_CONCURRENCY, self.limit * 3 // 4)
        if self._running < self.limit * 3 // 4 or latency_ms < _HARMLESS_MS:
            return self.limit
        # At worst, own time grows in step with the number of trials.
        growth = min(_MOST_GROWTH, 1 + _MOST_SLOWDOWN * latency_ms / max(own_ms, 1))
        for first, now in zip(self._spare_at_first, _spare_bytes(), strict=True):
            growth = min(growth, first / 2 / max(first - now, 1))
        return max(self.limit, int(self.limit * growth))

    def _choose(self, limit: int) -> None:
        if each_usd := sum(each.meter.counted_usd for each in self._runners) / max(1, self._finished):
            # Trials that are under way when the money runs out are lost, and their calls are still billed.
            limit = int(min(limit, max(FIRST_CONCURRENCY, self._usd_left() / each_usd / 2)))
        self.limit = min(limit, self._most, *(each.most_slots for each in self._runners))
        self.wanted = min(self.wanted, self.limit)
        self._round, self._chosen_at = [], monotonic()

    def _is_spoilt(self, case: Case, trial: Trial, began: float, at_once: int, cpu_ms: float) -> bool:
        """Whether a trial was too slow only because too many ran at once. It is then no evidence."""
        result, trace = trial.result, trial.trace
        if result.status == "passed" or result.violations or self._reruns[case.id, result.repeat] >= _RERUNS:
            return False
        allowed_ms = 1000 * (case.timeout or self._runners[0].suite.timeout)
        if result.checks == ("max_latency_ms",):
            allowed_ms = case.expect.max_latency_ms or allowed_ms
        elif trace.ending not in ("timeout", "platform"):
            return False
        queued = any(each.crowded_at > began for each in self._windows.values())
        if not queued and not (
            trace.ending != "platform" and self._eases(trial, allowed_ms, at_once, cpu_ms)
        ):
            return False
        self._reruns[case.id, result.repeat] += 1
        return True

    def _eases(self, trial: Trial, allowed_ms: float, at_once: int, cpu_ms: float) -> bool:
        """Lower the limit for good, if the trial could have been in time on a machine that was less busy."""
        latency_ms, own_ms, cores = trial.trace.latency_ms or 0, _own_ms(trial), _cores()
        alone_ms = latency_ms - own_ms + cpu_ms
        fits = max(cores, int(cores * alone_ms / max(cpu_ms, 1)))
        if cpu_ms * at_once < latency_ms * cores / 2 or at_once <= fits:  # Our trials did not fill the CPUs.
            if at_once <= FIRST_CONCURRENCY:
                return False
            alone_ms, fits = latency_ms - own_ms + self._usual_own_ms, max(FIRST_CONCURRENCY, at_once // 2)
        if alone_ms > min(allowed_ms, latency_ms - _HARMLESS_MS):
            return False
        self._most = min(self._most, fits)
        self._choose(self.limit)
        return True


def _own_ms(trial: Trial) -> float:
    return max(0, (trial.trace.latency_ms or 0) - sum(call.duration_ms for call in trial.trace.model_calls))


def _cores() -> int:
    """How many CPUs this process may use. A container's quota may be far below the host's count."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        cores = min(cores, math.ceil(quota / period))
    return cores


def _spare_bytes() -> tuple[float, float]:
    """Return the free memory, and the free disk for trials' private files."""
    memory = math.inf
    with suppress(OSError, ValueError, IndexError):
        memory = 1024 * int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0])
    for names in _CGROUP_MEMORY:
        with suppress(OSError, ValueError):
            most, used = (int(Path("/sys/fs/cgroup", name).read_text()) for name in names)
            memory = min(memory, most - used)
    return min(memory, 1 << 50), shutil.disk_usage(tempfile.gettempdir()).free
