"""The measurements as Markdown, with a flag on each row that grows faster than its job."""

import re
from typing import NamedTuple

NOISE = {"cpu": 0.2, "megabytes": 20}
"""Growth below this is not told from chance."""
LEEWAY = 1.5
_BOILERPLATE = (
    r"^(\S+=\S+ )*(seatrial )?|import asyncio, seatrial; | (--(org|user|scope|at|interface)|-p) \S+"
)


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float
    """The peak resident size of the largest process."""

    def __str__(self):
        return f"{self.wall:6.2f} s {self.cpu:6.2f} s of CPU {self.megabytes:5.0f} MB"


def outgrows(figures, noise, flat):
    """`figures` is by size. With three sizes, the smallest stands for the cost of starting."""
    sizes = sorted(figures)
    if len(sizes) < 2:
        return False
    least, lesser, most = figures[sizes[0]], figures[sizes[-2]], figures[sizes[-1]]
    if flat:
        return most > max(least * LEEWAY, least + noise)
    start = least if len(sizes) > 2 else 0
    return most - start > max(lesser - start, noise) * sizes[-1] / sizes[-2] * LEEWAY


def flag(row, by_size):
    if None in by_size.values():
        return "**failed**"
    grown = [
        {"cpu": "CPU", "megabytes": "memory"}[field]
        for field, noise in NOISE.items()
        if outgrows({size: getattr(cost, field) for size, cost in by_size.items()}, noise, row.flat)
    ]
    return " and ".join(grown)


def print_table(costs, sizes):
    heads = [
        "Wall seconds",
        *(f"{size:,}" for size in sizes),
        "CPU at largest",
        "Peak MB",
        "Grows faster than the work",
    ]
    print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
    for row, by_size in costs.items():
        walls = [f"{cost.wall:.2f}" if (cost := by_size.get(size)) else "" for size in sizes]
        largest = by_size[max(by_size)]
        use = [f"{largest.cpu:.2f}", f"{largest.megabytes:.0f}"] if largest else ["", ""]
        line = re.sub(_BOILERPLATE, "", row.line)
        print("|", " | ".join([f"`{line}`", *walls, *use, flag(row, by_size)]), "|")
