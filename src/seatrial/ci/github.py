"""Gate a change in GitHub Actions, and report in the step's summary, its outputs and a comment."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from seatrial.ci.github_acceptance import how_to_accept, with_acceptance
from seatrial.ci.github_comment import PullRequest
from seatrial.ci.github_explanation import comment_on_lines, explanation_markdown
from seatrial.ci.pull_request import gate_plan
from seatrial.core.base import digest
from seatrial.core.errors import InputError, PlatformError, SeatrialError
from seatrial.core.evaluation import Evaluation, ProgressListener
from seatrial.explain.explain import explain_run
from seatrial.explain.explanation import Explanation
from seatrial.files.documents import read_document
from seatrial.report.files import dashboard, write_reports
from seatrial.report.format import printable
from seatrial.report.markdown import literal, markdown_report
from seatrial.runner.options import RunOptions
from seatrial.runner.project import load_suite
from seatrial.runner.run import run_suite
from seatrial.store.store import open_store
from seatrial.verdict.evaluate import subject_of_run

_TOKEN = "SEATRIAL_GITHUB_TOKEN"


class Step:
    """One step of a job. It reads the runner's variables and event, and writes the runner's files."""

    def __init__(self, suite_file: str, options: str) -> None:
        variables = os.environ
        if "GITHUB_EVENT_PATH" not in variables:
            raise InputError("This command is for GitHub Actions. Elsewhere, use `run --baseline-ref`.")
        # Remove the token, since users' scorers and tools run in this process.
        token = variables.pop(_TOKEN, "")
        self.suite_file = suite_file
        self.event = read_document(Path(variables["GITHUB_EVENT_PATH"])).data
        self.folder = Path(tempfile.mkdtemp(prefix="seatrial-", dir=variables.get("RUNNER_TEMP")))
        number = self.event.get("pull_request", {}).get("number")
        self._pull_request = _pull_request(variables, number, token) if number and token else None
        job = [variables.get("GITHUB_WORKFLOW"), variables.get("GITHUB_JOB"), suite_file, options]
        self._marker = f"<!-- seatrial {digest(job)} -->"
        self._key = ""
        """What a comment must name to accept this run's review."""
        self._report = ""

    async def gate(self, options: RunOptions, policy: str | None, progress: ProgressListener) -> Evaluation:
        """Run the suite against the merge base, under the target branch's rules."""
        if options.policy:
            raise InputError("--policy would read the change's own file. Use the `policy` input.")
        suite = load_suite(self.suite_file)
        plan = gate_plan(suite, *self._target(), Path(policy) if policy else None, options.selection)
        floors = self.folder / "policy.json"
        floors.write_bytes(msgspec.json.encode(plan.floors))
        if options.baseline or options.baseline_ref or options.no_baseline:
            note: str | None = "The workflow's options chose the baseline."
        else:
            note, options = plan.note, replace(options, baseline_ref=plan.baseline)
        options = replace(options, policy=str(floors))
        evaluation = await run_suite(suite, options, progress=progress, edits=plan.edits)
        if self._pull_request and evaluation.verdict.decision == "review":
            with open_store() as store:
                self._key = digest([self._target(), subject_of_run(store, evaluation.run)])
            evaluation = with_acceptance(evaluation, self._key, self._pull_request)
        verdict = evaluation.verdict
        return (
            replace(evaluation, verdict=replace(verdict, notes=(*verdict.notes, note)))
            if note
            else evaluation
        )

    def report(self, evaluation: Evaluation, progress: ProgressListener) -> None:
        """Write the report files and the step's outputs, and publish the summary."""
        files = {"junit": "junit.xml", "markdown": "summary.md", "html": "report.html"}
        reports = self.folder / "reports"
        write_reports(evaluation, {kind: str(reports / name) for kind, name in files.items()})
        outputs = {"verdict": evaluation.verdict.decision, "run": evaluation.run.id, "reports": reports}
        outputs["accepted-by"] = printable(accepted.by) if (accepted := evaluation.verdict.accepted) else ""
        _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
        # The job's store goes with its runner, so `seatrial accept` would find no run.
        report = markdown_report(evaluation, dashboard(), accept_hint=not self._key)
        self._report = report + (self._key and how_to_accept(evaluation, self._key))
        self._publish(self._report, progress)

    async def explain(self, evaluation: Evaluation, progress: ProgressListener) -> Explanation | None:
        """Find the lines behind a regression, and add them to the report. No error here alters the verdict."""
        found = None
        if evaluation.comparison and evaluation.verdict.decision != "ship":
            try:
                with open_store() as store:
                    found = await explain_run(store, evaluation.run.id, progress)
            except SeatrialError as error:
                progress.note(f"The regression could not be explained. {error}")
        if found and found.outcome != "no_regression":
            self._publish(explanation_markdown(found), progress, after=self._report)
        if self._pull_request:
            folder, head = Path(self.suite_file).resolve().parent, self.event["pull_request"]["head"]["sha"]
            try:
                comment_on_lines(self._pull_request, self._marker, found, folder, head)
            except PlatformError as error:
                progress.note(f"The lines of the diff were not marked. {error}")
        return found

    def report_failure(self, error: BaseException, progress: ProgressListener) -> None:
        """Publish that there is no verdict, so that an earlier commit's "ship" does not stay up."""
        why = str(error) if isinstance(error, SeatrialError) else "The run was cut short. See the job's log."
        self._publish(f"## ⛔ No verdict: {literal(self.suite_file)}\n\nError: {literal(why)}\n", progress)

    def _target(self) -> tuple[str, str | None]:
        """Return the target branch, and the change's commit if there is one."""
        if proposal := self.event.get("pull_request"):
            return proposal["base"]["ref"], proposal["head"]["sha"]
        if group := self.event.get("merge_group"):
            return group["base_ref"].removeprefix("refs/heads/"), group["head_sha"]
        return self.event.get("repository", {}).get("default_branch") or os.environ["GITHUB_REF_NAME"], None

    def _publish(self, text: str, progress: ProgressListener, after: str = "") -> None:
        """Add to the step's summary, and write the comment. `after` is what the summary already has."""
        _append("GITHUB_STEP_SUMMARY", text)
        if self._pull_request:
            commit = literal(self.event["pull_request"]["head"]["sha"])
            try:
                self._pull_request.upsert_comment(self._marker, f"{after}{text}\nFor commit {commit}.\n")
            except PlatformError as error:
                progress.note(f"{error} It needs `pull-requests: write`, which a fork's job never has.")


def _pull_request(variables: Mapping[str, str], number: int, token: str) -> PullRequest:
    return PullRequest(f"{variables['GITHUB_API_URL']}/repos/{variables['GITHUB_REPOSITORY']}", number, token)


def _append(variable: str, text: str) -> None:
    with open(os.environ[variable], "a", encoding="utf-8") as file:
        file.write(text)
