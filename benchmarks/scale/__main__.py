"""Times every command and Python call at several sizes, and flags those that grow faster than their job.

usage: python benchmarks/scale [--topic NAME ...] [--rows REGEX] [--sizes N ...] [--keep FOLDER]
"""

import argparse
import importlib
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from census import check_census
from model import scripted_model
from table import Cost, print_table

TOPICS = ("running", "editing", "importing", "judging", "worlds", "features")
PROGRAMS = {"seatrial": ["-m", "seatrial"], "pytest": ["-m", "pytest"], "python": []}


def chosen_rows(rows, pattern, count):
    """Those that match, after those that they need."""
    rows = [row for row in rows if count <= (row.most or count)]
    last = max((at for at, row in enumerate(rows) if re.search(pattern, row.line)), default=-1)
    return [row for row in rows[: last + 1] if row.needed or re.search(pattern, row.line)]


def surroundings(model_url):
    """Nothing of the caller's store, keys or servers is used."""
    foreign = ("SEATRIAL_", "OPENAI_", "ANTHROPIC_", "GITHUB_", "PYTHONDONTWRITEBYTECODE", "PYTHONUNBUFFERED")
    return {name: value for name, value in os.environ.items() if not name.startswith(foreign)} | {
        "SEATRIAL_STORE": ".seatrial",
        "OPENAI_BASE_URL": model_url,
        "ANTHROPIC_BASE_URL": model_url,
    }


def measure(row, count, folder, variables):
    """None if it fails. GNU time keeps this script's own size out of the peak."""
    words = shlex.split(row.line.replace("{count}", str(count)))
    while "=" in words[0]:
        variables = variables | dict([words.pop(0).split("=", 1)])
    command = ["/usr/bin/time", "-f", "\n%U %S %M", sys.executable, *PROGRAMS[words[0]], *words[1:]]
    started = time.perf_counter()
    done = subprocess.run(
        command, cwd=folder, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    wall = time.perf_counter() - started
    if done.returncode not in row.exits or "Traceback" in done.stderr:
        print(f"{count:>7,} exit {done.returncode} from {row.line}\n{done.stderr[-1500:]}", file=sys.stderr)
        return None
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    cost = Cost(wall, user + system, kilobytes / 1024)
    print(f"{count:>7,} {cost}  {row.line}", file=sys.stderr)
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--topic", nargs="+", choices=TOPICS, default=TOPICS)
    parser.add_argument(
        "--rows",
        default="",
        metavar="REGEX",
        help="only these; choose `store backup` too for `store restore`, and so on",
    )
    parser.add_argument("--sizes", nargs="+", type=int, default=[100, 5000, 50_000], metavar="N")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the files here, to profile on")
    options = parser.parse_args()
    topics = {name: importlib.import_module(name) for name in options.topic}
    if len(topics) == len(TOPICS):
        check_census([row for topic in topics.values() for row in topic.ROWS])
    costs = {}
    with tempfile.TemporaryDirectory() as scratch, scripted_model() as url:
        for name in options.topic:
            for count in sorted(options.sizes):
                if rows := chosen_rows(topics[name].ROWS, options.rows, count):
                    folder = Path(options.keep or scratch, f"{name}-{count}")
                    folder.mkdir(parents=True)
                    topics[name].write(folder, count)
                for row in rows:
                    costs.setdefault(row, {})[count] = measure(row, count, folder, surroundings(url))
    print_table(costs, sorted(options.sizes))
    if failed := [row.line for row, by_size in costs.items() if None in by_size.values()]:
        sys.exit("These failed:\n" + "\n".join(failed))


main()
