"""Run `seatrial demo revenue`."""

import shutil
import tempfile
from pathlib import Path

from rich.console import Console

from seatrial.authoring.snapshots.capture import capture_to_file
from seatrial.authoring.snapshots.report import print_captured
from seatrial.crm.ingest import ingest
from seatrial.crm.readers.exports import read_exports
from seatrial.crm.report import print_ingested
from seatrial.demos.comparison import DemoRunner
from seatrial.demos.revenue.company import MOMENT, ORG, USER, write_exports
from seatrial.demos.revenue.model import reply
from seatrial.demos.scripted_model import scripted_model
from seatrial.report.terminal import open_console
from seatrial.suites.load import load_suite

_SOURCE = Path(__file__).parent
_IN_CI = (
    "Commit snapshot.json beside suite.yaml, and give that suite to the GitHub Action (docs/guides/ci.md). "
    "CI needs no graph and no CRM."
)
_LIVE = "seatrial.graph:LiveSellerData"


def run_demo() -> None:
    console = open_console()
    console.print(
        "Two versions of a revenue agent, on a made-up seller's data. "
        "Their model is a local script, not a real one, so no key is needed."
    )
    with tempfile.TemporaryDirectory(prefix="revenue-demo-") as scratch, scripted_model(reply) as url:
        project = make_project(Path(scratch), console)
        runner = DemoRunner(console, load_suite(project / "suite.yaml"), {"OPENAI_BASE_URL": url})
        first = runner.show("3. Version 1, on the snapshot", "ship", label="revenue-v1")
        runner.show(
            "4. Version 2, whose prompt saves tokens and is eager to help",
            "block",
            label="revenue-v2",
            agent=f"{project / 'agent.py'}:version_2",
            baseline=first.run.id,
        )
    _step(console, "5. The same gate in CI", _IN_CI)
    console.print(f"The agent and its suite are in {_SOURCE}", soft_wrap=True)


def make_project(folder: Path, console: Console) -> Path:
    """Write the agent, its suite and its snapshot. The exports and the graph go where it cannot read them."""
    project, exports, graph = folder / "agent", folder / "exports", str(folder / "graph.db")
    shutil.copytree(_SOURCE / "prompts", project / "prompts")
    for name in ("agent.py", "suite.yaml"):
        shutil.copy(_SOURCE / name, project)
    write_exports(exports)

    command = f"$ seatrial graph ingest exports --org {ORG} --user {USER}"
    _step(console, "1. CRM tables, mail, a calendar and call transcripts become one graph", command)
    print_ingested(ingest(graph, ORG, USER, read_exports([exports])))

    command = f"$ seatrial snapshot capture {_LIVE} --scope org={ORG} --scope user={USER} --out snapshot.json"
    _step(console, "2. The seller's view of it is frozen", command)
    scope = {"org": ORG, "user": USER}
    print_captured(
        capture_to_file(_LIVE, project / "snapshot.json", scope=scope, settings={"graph": graph}, at=MOMENT)
    )
    return project


def _step(console: Console, heading: str, text: str) -> None:
    console.print()
    console.rule(heading, align="left")
    console.print(text, soft_wrap=True)
