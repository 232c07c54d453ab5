"""Run `seatrial demo`."""

from pathlib import Path

from seatrial.demos.comparison import DemoRunner
from seatrial.demos.scripted_model import scripted_model
from seatrial.demos.support.model import reply
from seatrial.report.terminal import open_console
from seatrial.suites.load import load_suite


def run_demo() -> None:
    folder, console = Path(__file__).parent, open_console()
    console.print(
        "Two versions of a support agent. Their model is a local script, not a real one, so no key is needed."
    )
    with scripted_model(reply) as url:
        runner = DemoRunner(console, load_suite(folder / "suite.yaml"), {"OPENAI_BASE_URL": url})
        first = runner.show("Version 1", "ship", label="demo-v1")
        runner.show(
            "Version 2, whose friendlier prompt lost two rules",
            "block",
            label="demo-v2",
            agent=f"{folder / 'agent.py'}:version_2",
            baseline=first.run.id,
        )
    console.print("\nStart on your own agent: seatrial init")
