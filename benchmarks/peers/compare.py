"""Times Seatrial and its peers on the same workloads, in turns, whole process.

Run it as root, in a network namespace of its own, so that no peer's telemetry can leave:

    benchmarks/peers/install.sh /tmp/peers
    unshare --net .venv/bin/python benchmarks/peers/compare.py /tmp/peers [--rounds N] [WORKLOAD ...]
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
from contextlib import contextmanager
from pathlib import Path

HERE = Path(__file__).resolve().parent
PORT = 18500
PEERS = ["pydantic", "deepeval", "promptfoo", "inspect"]
OURS = ["seatrial", "seatrial --reuse"]
WORKLOADS = {
    "one": {"kind": "echo", "cases": 1},
    "echo": {"kind": "echo", "cases": 10_000},
    "tools": {"kind": "tools", "cases": 1000, "concurrency": 20},
    "slow-tools": {"kind": "tools", "cases": 1000, "concurrency": 100, "model_ms": 200},
    "judge": {"kind": "judge", "cases": 1000, "concurrency": 20},
    "sandbox": {"kind": "sandbox", "cases": 1000},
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
        limit = ["-j", str(concurrency)] if concurrency else []
        return [home / "promptfoo/node_modules/.bin/promptfoo", "eval", "--no-cache", *limit], script
    return [home / name / "bin/python", script], None


def seconds_for(entrant, workload, home, state):
    """One timed run in a new folder. It counts only if the entrant says that every case passed."""
    job = {"concurrency": None, "url": f"http://127.0.0.1:{PORT}/{workload.get('model_ms', 0)}/v1"} | workload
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
            "OPENAI_BASE_URL": job["url"],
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
        sys.exit(f"{entrant} did not pass every case:\n{printed[-2000:]}")
    return seconds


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
    args = parser.parse_intermixed_args()
    state = Path(tempfile.mkdtemp())
    with scripted_model():
        # Untimed, so that bytecode is cached and promptfoo's database is already migrated.
        for entrant in [*OURS, *args.peers]:
            seconds_for(entrant, WORKLOADS["one"], args.home, state)
        for name in args.workloads:
            peers = [peer for peer in args.peers if name != "sandbox" or peer == "inspect"]
            times = defaultdict(list)
            for _ in range(args.rounds):
                for entrant in [*OURS, *peers]:
                    times[entrant].append(seconds_for(entrant, WORKLOADS[name], args.home, state))
            for entrant, seconds in times.items():
                spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
                print(f"{name:<11} {entrant:<17} {statistics.median(seconds):7.2f} s ({spread})", flush=True)
    shutil.rmtree(state)


main()
