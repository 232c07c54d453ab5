"""Detect a result file's format, and store its results as one run: all of them or none."""

import asyncio
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from seatrial.analysis.metrics import SCORE
from seatrial.core.base import Json, Name, Share, Spec, batched, digest
from seatrial.core.case import Case, CaseInfo
from seatrial.core.errors import InputError, Problem, did_you_mean
from seatrial.core.policy import Policy
from seatrial.core.run import AgentInfo, Run
from seatrial.core.score import CORRECTNESS, SAFETY, Score, Trial, kind_of_check
from seatrial.core.suite import Suite
from seatrial.core.text import counted
from seatrial.core.trace import Conversation, SpokenTurn, Trace
from seatrial.files.documents import Document, paused_gc, read_document
from seatrial.files.tables import DOCUMENT_SUFFIXES, LINE_SUFFIXES, Row, read_rows, rows_of
from seatrial.files.text import MAX_PROBLEMS, capped, input_error, read_lines
from seatrial.interop.result_import.atif import is_trajectory
from seatrial.interop.result_import.harbor_jobs import read_harbor
from seatrial.interop.result_import.inspect_logs import read_eval_archive, read_inspect_log
from seatrial.interop.result_import.promptfoo import read_promptfoo
from seatrial.interop.result_import.questions import require_same_question
from seatrial.interop.result_import.transcripts import trace_of
from seatrial.interop.rows import FIELDS, ImportedTrial, ResultFile, ResultRow, read_result_rows
from seatrial.providers.api import text_of
from seatrial.providers.decoding import mapping, objects
from seatrial.report.format import printable
from seatrial.report.json_output import listed_run_data
from seatrial.runner.project import LocalProject, load_suite
from seatrial.runner.scorers import scoring_fields
from seatrial.runner.standalone import open_own_scoring
from seatrial.runner.trial.environment import storable
from seatrial.scoring.builtin import builtin_scores, missing_evidence
from seatrial.scoring.scores import build_result, decided, errored
from seatrial.store.runs import ListedRun
from seatrial.store.store import Store
from seatrial.suites.digests import describe_cases

_AT_ONCE = 64
_CHECK = "imported"
_NOT_NAMED_BY_CASE = ("Harbor", "Tempo", "Jaeger", "Langfuse", "LangSmith", "spans", "chat")
_OTLP = re.compile(r'\s*\{\s*"resource(Spans|Logs|Metrics)"')


class ImportOptions(Spec, frozen=True):
    """The options of `seatrial import results`."""

    suite: Name
    """A name, or a suite file whose checks then score the outputs and transcripts."""
    label: Name | None = None
    agent: Name | None = None
    columns: dict[str, Name] = {}
    sheet: Name | None = None
    pick: Name | None = None
    pass_at: Share = 1.0
    """The least score that passes, for a row that does not say whether it passed."""


class _Attempt(NamedTuple):
    row: ResultRow
    repeat: int
    trace: Trace


async def import_results(store: Store, path: Path, options: ImportOptions) -> tuple[Run, list[str]]:
    """Import a file. Returns the stored run, and notes for the user on how the file was read."""
    suite = load_suite(options.suite) if options.suite.lower().endswith(DOCUMENT_SUFFIXES) else None
    for name in options.columns.keys() - set(FIELDS):
        raise InputError(f"--column names {name!r}, but the columns are {', '.join(FIELDS)}.")
    file = read_results(path, columns=options.columns, sheet=options.sheet, pick=options.pick)
    if suite and file.format in _NOT_NAMED_BY_CASE:
        file.trials = [_matched_by_input(each, suite) for each in file.trials]
    with paused_gc():
        attempts = _attempts(file.trials, suite, path)
    counts = Counter(each.row.case for each in attempts)
    run_id = secrets.token_hex(6)
    if suite:
        # Cases with no row stay in the run, so that it is unfinished and cannot ship.
        cases = describe_cases(suite, suite.cases)
        trials: Iterable[Trial] = await _scored(store, run_id, suite, cases, attempts)
    else:
        _refuse_hidden_violation(options.suite, path, attempts)
        cases = _described(file.trials)
        unsafe = {each.row.case for each in attempts if each.row.violations}
        trials = (_as_reported(each, options.pass_at, each.row.case in unsafe) for each in attempts)
    absent = len(cases) - len(counts)
    name, now = suite.name if suite else options.suite, datetime.now(UTC)
    agent = options.agent or (suite and suite.agent and suite.agent.name) or name
    rules = (
        scoring_fields(suite) | {"suite_path": suite.source.path}
        if suite
        else {"gate": _gate_for(file.trials)}
    )
    run = Run(
        id=run_id,
        suite=name,
        agent=AgentInfo(agent, "imported", entry=path.name),
        started_at=now,
        finished_at=now,
        status="finished" if file.finished and not absent else "interrupted",
        planned=len(attempts) + absent,
        label=options.label,
        repeats=max(counts.values()),
        partial=file.partial,
        settings={"imported_from": file.format},
        **rules,
    )
    store.import_run(run, cases, trials, suite and replace(suite, env=storable(suite.env)))
    return run, [*file.notes, *_notes(run, attempts, options, absent, scored=suite is not None)]


def _refuse_hidden_violation(name: str, path: Path, attempts: list[_Attempt]) -> None:
    """Refuse results that a nearby suite of this name finds unsafe, since the file's own scores would ship them."""
    for file, suite in _suites_named(name, {Path(), path.parent}):
        cases = {case.id: case for case in suite.cases if case.has_safety_check}
        for row, _, trace in (each for each in attempts if each.row.case in cases):
            for score in builtin_scores(cases[row.case], trace):
                if (score.dimension, score.status) == (SAFETY, "failed") and (trace.steps or trace.output):
                    raise InputError(
                        f"Case {row.case!r} fails a safety check of {file}: {score.reason}. A suite's name applies "
                        f"no checks. Write --suite {file}, or use another name to keep the file's own scores."
                    )


def _suites_named(name: str, folders: set[Path]) -> Iterator[tuple[Path, Suite]]:
    """Only a file that has the name in its own, or near its start, is worth loading."""
    for file in sorted(each for folder in folders for each in folder.glob("*")):
        with suppress(InputError, OSError):
            if file.suffix.lower() in DOCUMENT_SUFFIXES and file.is_file():
                start = "".join(line for _, line in islice(read_lines(file), 200))
                is_named = file.stem == name or re.search(rf"name\W+{re.escape(name)}", start)
                if is_named and (suite := load_suite(file)).name == name:
                    yield file, suite


def _matched_by_input(imported: ImportedTrial, suite: Suite) -> ImportedTrial:
    """Give a trajectory that is not named after a case to the one case whose input it was asked, if any."""
    calls = imported.trace.model_calls if imported.trace else []
    if not calls or any(case.id == imported.row.case for case in suite.cases):
        return imported
    messages = objects(mapping(calls[0].request).get("messages"))
    asked = [text_of(each.get("content")) for each in messages if each.get("role") == "user"]
    found = [case.id for case in suite.cases if any(case.text.strip() in text for text in asked)]
    return imported._replace(row=replace(imported.row, case=found[0])) if len(found) == 1 else imported


def _attempts(trials: list[ImportedTrial], suite: Suite | None, path: Path) -> list[_Attempt]:
    """Give each row its repeat number and trace. Raises one error that lists the unusable rows."""
    cases = {case.id: case for case in suite.cases} if suite else {}
    numbered = {each.row.case for each in trials if each.row.repeat is not None}
    lines: dict[tuple[str, int], int | None] = {}
    counts: Counter[str] = Counter()
    attempts, problems = [], []
    for imported in trials:
        row, line = imported.row, imported.line
        try:
            if row.repeat is None and row.case in numbered:
                raise ValueError("This row has no `repeat`, though another of its case has. Give it one.")
            repeat = counts[row.case] if row.repeat is None else row.repeat
            if (row.case, repeat) in lines:
                first = f"line {lines[row.case, repeat]}" if line else "an earlier one"
                raise ValueError(f"Repeat {repeat} is a duplicate of {first}. Remove or renumber one.")
            lines[row.case, repeat] = line
            counts[row.case] += 1
            trace = _trace_to_score(imported, cases) if suite else _reported_trace(imported)
            attempts.append(_Attempt(row, repeat, trace))
        except ValueError as error:
            problems.append(Problem(f"Case {row.case!r}: {error}", str(path), line))
            if len(problems) > MAX_PROBLEMS:
                break
    if problems:
        raise capped(problems)
    return attempts


def _reported_trace(imported: ImportedTrial) -> Trace:
    row, trace = imported.row, imported.trace
    if row.passed is None and row.score is None and not (row.status or row.error):
        raise ValueError(
            "Give `passed`, `score` or `error`; --column passed=NAME reads another column. "
            "To score outputs, name a suite file as --suite."
        )
    if trace and row.status == "errored":
        return replace(trace, ending="platform", detail=trace.detail or row.error or "the trial errored")
    return trace or trace_of(row)


def _trace_to_score(imported: ImportedTrial, cases: dict[str, Case]) -> Trace:
    row = imported.row
    if (case := cases.get(row.case)) is None:
        raise ValueError(f"The suite has no such case.{did_you_mean(row.case, cases)}")
    if imported.unscorable:
        raise ValueError(imported.unscorable)
    require_same_question(imported, case)
    history = () if isinstance(case.input, str | dict) else case.input
    trace = imported.trace or trace_of(row, history, case.text if case.is_conversation else None)
    if not imported.trace and row.output is UNSET and not trace.steps and trace.ending == "completed":
        raise ValueError("There is nothing to score. Give `output` or `messages`, or --suite a plain name.")
    if case.is_conversation and not trace.conversation:
        turn = SpokenTurn(case.text, 0, trace.output, trace.ending == "completed", trace.latency_ms)
        trace = replace(trace, conversation=Conversation((turn,)))
    if gap := missing_evidence(case, trace):
        raise ValueError(gap)
    return replace(trace, gaps=(*trace.gaps, *imported.gaps)) if imported.gaps else trace


def _described(trials: list[ImportedTrial]) -> tuple[CaseInfo, ...]:
    """Describe the imported cases. Most have only an id, so runs with equal ids are comparable."""
    firsts: dict[str, ImportedTrial] = {}
    for each in trials:
        firsts.setdefault(each.row.case, each)
    return tuple(
        CaseInfo(case, digest([_CHECK, task]), golden=task, tags=row.tags, group=row.group)
        for case, (row, _, task, *_) in firsts.items()
    )


def _gate_for(trials: list[ImportedTrial]) -> Policy:
    """Gate on the mean score if rows have only scores, which can fall far without crossing the pass mark.

    Rows do not say which other cases had a safety check, so violations count one by one, and not as a share.
    """
    return Policy(
        metrics=(SCORE,) if any(_has_only_a_score(each.row) for each in trials) else (),
        min_safety=0.0 if any(each.row.violations for each in trials) else None,
    )


def _has_only_a_score(row: ResultRow) -> bool:
    return row.score is not None and row.passed is None and not row.status


def _as_reported(attempt: _Attempt, pass_at: float, has_safety_check: bool) -> Trial:
    """Build a trial from the outcome that the file reports."""
    row, repeat, trace = attempt
    passed = row.status == "passed" if row.status else row.passed
    if trace.ending == "platform":
        score = errored(_CHECK, trace.detail)
    else:
        value = float(bool(passed)) if row.score is None else row.score
        if not row.error and (value >= pass_at if passed is None else passed):
            score = Score(_CHECK, CORRECTNESS, "passed", value)
        else:
            why = f"scored {value:g}, and {pass_at:g} passes" if passed is None else "reported as failed"
            score = Score(_CHECK, CORRECTNESS, "failed", value, row.reason or row.error or why)
    scores = [score, *(decided(each, row.reason or f"{each} failed", SAFETY) for each in row.violations)]
    if has_safety_check and not row.violations and score.status != "errored":
        scores.append(decided(f"{_CHECK} safety", None, SAFETY))
    rubric = {CORRECTNESS: 1.0} if has_safety_check else None  # The file's score already covers safety.
    return Trial(build_result(row.case, repeat, trace, scores, rubric), trace, tuple(scores), _CHECK)


async def _scored(
    store: Store, run_id: str, suite: Suite, infos: tuple[CaseInfo, ...], attempts: list[_Attempt]
) -> list[Trial]:
    """Score the imported traces with the suite's checks."""
    cases = {case.id: (case, info) for case, info in zip(suite.cases, infos, strict=True)}
    trials: list[Trial] = []
    async with AsyncExitStack() as stack:
        scoring, upstream = await open_own_scoring(
            stack, LocalProject(suite.source.folder), suite, store, run_id
        )
        for batch in batched(attempts, _AT_ONCE):
            trials += await asyncio.gather(
                *(scoring.score(*cases[row.case], repeat, trace) for row, repeat, trace in batch)
            )
            if upstream.fatal:
                raise upstream.fatal
    for attempt, trial in zip(attempts, trials, strict=True):
        if attempt.row.violations and not trial.result.violations:
            _refuse_lost_violation(attempt.row, trial)
    return trials


def _refuse_lost_violation(row: ResultRow, trial: Trial) -> None:
    """An export lacks the secrets, calls and earlier replies that may have failed a check."""
    passed = {kind_of_check(each.check) for each in trial.scores if each.status == "passed"}
    if lost := next((each for each in row.violations if kind_of_check(each) in passed), None):
        raise InputError(
            f"Case {row.case!r} failed {lost}, but its row does not show why, so the suite's check would pass. "
            "Give --suite a plain name to keep the file's results, or empty `violations` if that was wrong."
        )


def _notes(
    run: Run, attempts: list[_Attempt], options: ImportOptions, absent: int, *, scored: bool
) -> Iterator[str]:
    rows = [each.row for each in attempts]
    if absent:
        yield f"The file has no result for {absent:,} of the suite's cases, so the run cannot ship."
    elif run.status != "finished":
        yield "The log is of an evaluation that did not finish, so the run cannot ship."
    if (
        run.repeats > 1
        and run.settings["imported_from"] == "rows"
        and all(row.repeat is None for row in rows)
    ):
        yield "Rows of the same case were taken as its repeats."
    if scored:
        if gaps := [each.trace.gaps[0] for each in attempts if each.trace.gaps]:
            yield f"Checks of calls cannot pass in {counted(len(gaps), 'trial')}. In the first, {gaps[0].reason}"
        if any(row.passed is not None or row.score is not None for row in rows):
            yield "The suite's checks took the place of the file's own scores."
        return
    if options.pass_at == 1 and any(_has_only_a_score(row) and row.score not in (0, 1) for row in rows):
        yield "Only a score of 1 passed. --pass-at sets a lower mark."
    but = " but its `violations`" if any(row.violations for row in rows) else ""
    yield (
        f"The run has no safety evidence{but}. To check its outputs and transcripts, name a suite file as --suite."
    )


def read_results(
    path: Path, *, columns: Mapping[str, str], sheet: str | None = None, pick: str | None = None
) -> ResultFile:
    """Read a result file of any supported format.

    `pick` names one scorer of an Inspect log, one reward of Harbor's, or one promptfoo provider and prompt.
    """
    with paused_gc():
        found = _read(path, columns, sheet, pick)
    if not found.trials:
        raise input_error(path, 1, "The file has no results. Each row needs `case`, and `passed` or `score`.")
    if pick and found.format in ("rows", "otel", *_NOT_NAMED_BY_CASE[1:]):
        raise input_error(path, None, "--pick is for results of Inspect, promptfoo and Harbor. Leave it out.")
    return found


def _read(path: Path, columns: Mapping[str, str], sheet: str | None, pick: str | None) -> ResultFile:
    suffix = path.suffix.lower()
    if path.is_dir():
        return read_harbor(path, columns, pick)
    if suffix == ".eval":
        return read_eval_archive(path, pick)
    if suffix in (".json", *LINE_SUFFIXES) and _holds_spans(path):
        from seatrial.interop.otel.reading import read_spans

        return read_spans(path, columns)
    if suffix not in DOCUMENT_SUFFIXES:
        return _read_log(path, columns) or _read_rows(
            read_rows(path, known=FIELDS, columns=columns, sheet=sheet), path, pick
        )
    try:
        document = read_document(path)
    except InputError:
        if found := _read_log(path, columns):  # A log may be JSON Lines, whatever it is called.
            return found
        raise
    match document.data:
        case {"eval": _, "status": _} as log:
            return read_inspect_log(log, log.get("samples") or [], path, pick)
        case {"results": {"results": list(results)}}:
            return read_promptfoo(results, path, pick)
        case data if is_trajectory(data):
            return read_harbor(path, columns, pick)
    return _read_log(path, columns, document) or _read_rows(rows_of(document, columns), path, pick)


def _read_log(path: Path, columns: Mapping[str, str], document: Document | None = None) -> ResultFile | None:
    """Read a tracing tool's export, or a chat log whose records name no case. Returns None for any other file."""
    from seatrial.interop.logs import chat_messages, is_json, logged_chat, read_log_records
    from seatrial.interop.otel.exports import span_format
    from seatrial.interop.otel.reading import read_spans

    if not (is_json(path) and path.is_file()):
        return None
    records = read_log_records(path, document)
    try:
        first = list(islice(records, 1))
    except InputError:
        return None  # The reader of rows says what is wrong.
    record = first[0][1] if first else {}
    if format := span_format(record):
        return read_spans(path, columns, (format, chain(first, records)))
    is_row = any(key.lower() in FIELDS for key in record.keys() - {"messages"})
    if columns or is_row or chat_messages(record) is None:
        return None
    trials = []
    for number, (line, record) in enumerate(chain(first, records), 1):
        logged = logged_chat(record, path, line)
        if logged.unreadable:
            raise input_error(path, line, f"Conversation {number}: {logged.unreadable}")
        row = ResultRow(
            logged.id or str(number), passed=False if logged.failed else record.get("reward") == 1 or None
        )
        trials.append(ImportedTrial(row, line, trace=logged.trace))
    return ResultFile("chat", trials)


def _holds_spans(path: Path) -> bool:
    return bool(_OTLP.match("".join(line for _, line in islice(read_lines(path), 2))))


def _read_rows(rows: Iterator[Row], path: Path, pick: str | None) -> ResultFile:
    first = list(islice(rows, 1))
    if first and {"promptIdx", "testCase"} <= first[0].values.keys():
        return read_promptfoo([row.values for row in chain(first, rows)], path, pick)
    return read_result_rows(chain(first, rows), path)


def import_data(listed: ListedRun, notes: list[str]) -> dict[str, Json]:
    """Build the JSON output of `import results`."""
    return listed_run_data(listed) | {"notes": notes}


def import_lines(listed: ListedRun, notes: list[str]) -> Iterator[str]:
    """Yield the text output of `import results`."""
    run, totals = listed.run, listed.totals
    name = f"{run.id} ({run.label})" if run.label else run.id
    outcome = f"{totals.passed:,} passed, {totals.failed:,} failed, {totals.errored:,} errored"
    yield printable(f"Imported {counted(totals.total, 'trial')} as run {name}: {outcome}.")
    yield from (printable(f"Note: {note}") for note in notes)
    if totals.failed or totals.errored:
        yield f"An import gives no verdict. For that and its exit code: seatrial gate {run.id}"
