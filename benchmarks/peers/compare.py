"""Times Seatrial and its peers on the same workloads, whole process, and prints the ratios.

Run it as root, in a network namespace of its own, so that no peer's telemetry can leave:

    benchmarks/peers/install.sh /tmp/peers
    unshare --net .venv/bin/python benchmarks/peers/compare.py /tmp/peers [--rounds N] [WORKLOAD ...]

Each tool has its display off and stores its results. The tools take turns. A peer that takes over one and
a half times as long as the fastest peer is timed only once. In `verdict`, the peers whose default is a few
cases at once spend minutes asleep, so they run side by side.
"""

import argparse
import fcntl
import json
import re
import shutil
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
PORT = 18500
PEERS = ["pydantic", "deepeval", "promptfoo", "inspect"]
OURS = ["seatrial", "seatrial --reuse"]
FAR_BEHIND = 1.5
VERDICT = {"kind": "tools", "cases": 600, "tools": 1, "model_ms": 1000}
WORKLOADS = {
    "one": {"kind": "echo", "cases": 1},
    "echo": {"kind": "echo", "cases": 10_000},
    "tools": {"kind": "tools", "cases": 1000, "concurrency": 20},
    "slow-tools": {"kind": "tools", "cases": 1000, "concurrency": 100, "model_ms": 200},
    "judge": {"kind": "judge", "cases": 1000, "concurrency": 20},
    "sandbox": {"kind": "sandbox", "cases": 1000, "only": ["inspect"]},
    "verdict-tuned": VERDICT | {"concurrency": 256},
    "verdict": VERDICT | {"side_by_side": ["deepeval", "promptfoo", "inspect"], "once": True},
}
QUIET = [
    "DEEPEVAL_TELEMETRY_OPT_OUT",
    "PROMPTFOO_DISABLE_TELEMETRY",
    "PROMPTFOO_DISABLE_UPDATE",
    "PYDANTIC_AI_NO_BANNER",
]


def command_of(entrant, home, concurrency):
    """The command to time, and the script that must first write its files, if any."""
    name, *flags = entrant.split()
    script = HERE / "entrants" / f"with_{name}.py"
    if name == "seatrial":
        limit = ["--concurrency", str(concurrency)] if concurrency else []
        return [Path(sys.executable).with_name("seatrial"), "run", "suite.yaml", *flags, *limit], script
    if name == "promptfoo":
        flags = ["--no-cache", "--no-table", "--no-progress-bar"]
        limit = ["-j", str(concurrency)] if concurrency else []
        return [home / "promptfoo/node_modules/.bin/promptfoo", "eval", *flags, *limit], script
    return [home / name / "bin/python", script], None


def seconds_for(entrant, workload, home, state):
    """One timed run in a new folder. It counts only if the entrant says that every case passed."""
    url = f"http://127.0.0.1:{PORT}/{workload.get('model_ms', 0)}/v1"
    job = {"concurrency": None, "tools": 2, "url": url} | workload
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "project")
        folder.mkdir()
        (folder / "job.json").write_text(json.dumps(job))
        variables = dict.fromkeys(QUIET, "1") | {
            "PATH": f"{home}/node/bin:/usr/bin:/bin",
            "HOME": scratch,
            "LANG": "C.UTF-8",
            "PROMPTFOO_PYTHON": str(home / "inspect/bin/python"),
            "PROMPTFOO_CONFIG_DIR": str(state),
            "OPENAI_BASE_URL": url,
        }
        command, prepare = command_of(entrant, home, job["concurrency"])
        if prepare:
            subprocess.run([sys.executable, prepare], cwd=folder, env=variables, check=True)
        with open(Path(scratch, "output"), "w+") as output:
            started = time.perf_counter()
            subprocess.run(
                command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
            seconds = time.perf_counter() - started
            output.seek(0)
            printed = output.read()
    if not re.search(rf"\bpassed: {job['cases']}$|\b{job['cases']:,} passed", printed, re.MULTILINE):
        print(f"{entrant} did not pass every case:\n{printed[-2000:]}", file=sys.stderr)
        return None
    return seconds


def measure(workload, peers, rounds, timed):
    """Each entrant's times, among which a failed run is None."""
    peers = [peer for peer in peers if peer in workload.get("only", peers)]
    together = [peer for peer in peers if peer in workload.get("side_by_side", ())]
    in_turn = [peer for peer in peers if peer not in together]
    times = defaultdict(list)
    for _ in range(1 if workload.get("once") else rounds):
        for entrant in [*OURS, *in_turn]:
            times[entrant].append(timed(entrant, workload))
        firsts = {peer: times[peer][0] for peer in in_turn if times[peer][0]}
        in_turn = [peer for peer in firsts if firsts[peer] <= FAR_BEHIND * min(firsts.values())]
    with ThreadPoolExecutor() as pool:
        times |= zip(together, pool.map(lambda peer: [timed(peer, workload)], together), strict=True)
    return times


def report(name, times):
    """Print the times, with how many times as fast as each peer Seatrial is. Returns the medians."""
    medians = {entrant: statistics.median(seconds) for entrant, seconds in times.items() if all(seconds)}
    fastest = min(medians.keys() - OURS, key=medians.get, default=None)
    for entrant, seconds in times.items():
        line = "FAILED"
        if median := medians.get(entrant):
            line = f"{median:7.2f} s ({min(seconds):.2f} to {max(seconds):.2f}, n={len(seconds)})"
        if median and entrant not in OURS:
            ratios = (f"{ours} {median / medians[ours]:.2f}x" for ours in OURS if ours in medians)
            line = f"{line:<36} {', '.join(ratios)}{' (fastest peer)' if entrant == fastest else ''}"
        print(f"{name:<14} {entrant:<17} {line}", flush=True)
    return medians


@contextmanager
def scripted_model():
    if any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex()):
        sys.exit("Start this with `unshare --net`.")
    set_flags, up = 0x8914, 1
    fcntl.ioctl(socket.socket(), set_flags, struct.pack("16sH14x", b"lo", up))
    with subprocess.Popen(
        [sys.executable, "-u", HERE / "model.py", str(PORT)], stdout=subprocess.PIPE
    ) as server:
        try:
            server.stdout.readline()
            yield
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("home", type=lambda name: Path(name).resolve(), help="where install.sh put the peers")
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peers", type=lambda names: names.split(",") if names else [], default=PEERS)
    parser.add_argument("--cases", type=int, help="in place of each workload's own number, for a quick check")
    args = parser.parse_intermixed_args()
    state = Path(tempfile.mkdtemp())
    timed = partial(seconds_for, home=args.home, state=state)
    ours, failed = {}, False
    with scripted_model():
        # Untimed, so that bytecode is cached and promptfoo's database is already migrated.
        for entrant in [*OURS, *args.peers]:
            timed(entrant, WORKLOADS["tools"] | {"cases": 1, "concurrency": 1})
        for name in args.workloads:
            workload = WORKLOADS[name] | ({"cases": args.cases} if args.cases else {})
            medians = report(name, times := measure(workload, args.peers, args.rounds, timed))
            ours[name], failed = medians.get("seatrial"), failed or len(medians) < len(times)
    if ours.get("verdict") and ours.get("verdict-tuned"):
        print(f"With no flags, Seatrial takes {ours['verdict'] / ours['verdict-tuned']:.2f}x its tuned time.")
    shutil.rmtree(state)
    sys.exit(failed)


main()
