"""What a bundle costs: `python benchmarks/bundles.py transport` or `trials`."""

import asyncio
import json
import os
import random
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from seatrial.core.suite import Suite
from seatrial.runner.options import RunOptions
from seatrial.runner.project import load_suite
from seatrial.runner.trial.runner import HostContext, TrialRunner
from seatrial.store.store import Store, open_store
from seatrial.suites.digests import describe_cases
from seatrial.team.bundles import parts
from seatrial.team.bundles.packing import pack
from seatrial.team.bundles.project import open_bundle
from seatrial.team.projects import project_at

CODE = """
def echo(task):
    return task.input

def calls(task):
    return task.tools.call("note", {"text": task.input})["text"]

def note(world, text: str):
    return world["notes"].insert({"text": text})
"""
KINDS: dict[str, dict[str, object]] = {
    "no code of its own": {},
    "a scorer": {"expect": {"scorers": ["scorers.py:same"]}},
    "a tool that writes to a table": {
        "agent": "code_.py:calls",
        "tools": {"note": {"function": "code_.py:note"}},
        "world": {"tables": {"notes": {"rows": []}}},
    },
}


def write_project(folder: Path, cases: int, keys: dict[str, object]) -> Path:
    folder.mkdir()
    (folder / "code_.py").write_text(CODE)
    (folder / "scorers.py").write_text("def same(case, trace):\n    return trace.output == case.input\n")
    listed = [{"id": f"c{n}", "input": f"q{n}", "expect": {"equals": f"q{n}"}} for n in range(cases)]
    suite = {"name": "bench", "agent": "code_.py:echo", "cases": listed} | keys
    (folder / "suite.json").write_text(json.dumps(suite))
    return folder / "suite.json"


@contextmanager
def timed(what: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"  {what}: {time.perf_counter() - wall:.2f} s, {time.process_time() - cpu:.2f} s of CPU")


def transport(scratch: Path, store: Store) -> None:
    draw = random.Random(0)
    for files, megabytes, cases in ((1000, 20, 5000), (10_000, 200, 50_000)):
        path = write_project(scratch / f"project-{files}", cases, {})
        for number in range(files):
            (folder := path.parent / f"package{number // 50}").mkdir(exist_ok=True)
            (folder / f"module{number}.py").write_text(draw.randbytes(2000).hex())
        (path.parent / "large.bin").write_bytes(draw.randbytes(megabytes << 20))
        for step in ("first", "after editing the agent"):
            print(f"{files:,} files of 4 KB, one of {megabytes} MB and {cases:,} cases, {step}")
            with timed("pack"):
                packed, options = pack(path)
            sent = sum(len(packed.read(part)) for part in parts.missing(store.artifacts, packed.parts))
            with timed(f"send {sent / 1e6:.2f} MB"):
                packed.send(store.artifacts)
            with timed("unpack, vet and load"):
                open_bundle(store, packed.digest, options)
            (path.parent / "code_.py").write_text(f"{CODE}\n# edited\n")


async def try_all(suite: Suite, store: Store) -> str:
    infos = describe_cases(suite, suite.cases)
    async with AsyncExitStack() as stack:
        started = time.perf_counter()
        bench = TrialRunner(
            suite,
            RunOptions(reuse=True, concurrency=4),
            HostContext(project_at(suite.source.folder), store.paths, {}),
        )
        stack.push_async_callback(bench.close)
        await bench.boot()
        await bench.start(stack, store)
        wall, cpu = time.perf_counter(), time.process_time()
        work = iter(zip(suite.cases, infos, strict=True))

        async def lane() -> None:
            for case, info in work:
                assert (await bench.trial(case, info, 0)).result.status == "passed"

        await asyncio.gather(*(lane() for _ in range(4)))
        scale = 1e6 / len(infos)
        return (
            f"starts in {wall - started:.2f} s; {(time.perf_counter() - wall) * scale:.0f} µs a trial, "
            f"{(time.process_time() - cpu) * scale:.0f} µs of it the harness's CPU"
        )


def trials(scratch: Path, store: Store) -> None:
    for number, (kind, keys) in enumerate(KINDS.items()):
        packed, options = pack(path := write_project(scratch / f"project-{number}", 5000, keys))
        submitted = open_bundle(store, packed.send(store.artifacts), options)[0].suite
        for where, suite in (("laptop", load_suite(path)), ("bundle", submitted)):
            print(f"{kind}, {where}: {asyncio.run(try_all(suite, store))}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, open_store(Path(name, "store")) as opened:
        os.environ["SEATRIAL_CACHE"] = f"{name}/cache"
        {"transport": transport, "trials": trials}[sys.argv[1]](Path(name).resolve(), opened)
