"""Each example, on its real framework and in the default sandbox. The model is scripted."""

import shutil
from pathlib import Path

import pytest

from seatrial.store.store import open_store
from tests.needs import need
from tests.tools.helper import REFUND, calls, refunding

EXAMPLES = sorted(path.parent for path in (Path(__file__).parents[2] / "examples").glob("*/entry.*"))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda folder: folder.name)
def test_an_unchanged_agent_passes_with_each_call_counted_once(example, project, model):
    if not (example / "entry.py").exists():
        need("node")
    shutil.copytree(example, project.folder, dirs_exist_ok=True)
    model.script = refunding
    done = project.seatrial("run", "suite.yaml", "--repeats", 2, "--name", "example", exit_code=0)
    assert "anew" not in done.stdout + done.stderr
    with open_store() as store:
        trials = list(store.trials(store.find_run("example").id))
    assert [calls(trial) for trial in trials] == [REFUND, REFUND]
    assert all(call.served and call.declared for trial in trials for call in trial.trace.tool_calls)
    assert not any(trial.trace.gaps for trial in trials)
    assert len(model.requests) == 6


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda folder: folder.name)
def test_only_a_short_entry_knows_of_the_task(example):
    (entry,) = example.glob("entry.*")
    assert len([line for line in entry.read_text().splitlines() if line]) <= 5
    own = [path.read_text().lower() for path in example.glob("*.*") if path.stem not in ("entry", "suite")]
    assert own and not any("seatrial" in source or "task" in source for source in own)
