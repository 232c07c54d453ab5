"""Read Harbor's results: a job's folder, a trial's folder, or ATIF trajectories with no reward beside them."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path, PurePosixPath

import msgspec
from msgspec.structs import replace

from seatrial.core.base import Count, Json, Record, as_text
from seatrial.core.trace import Trace
from seatrial.files.json_text import parse_json
from seatrial.files.text import input_error, map_collecting_errors, read_text
from seatrial.interop.result_import.atif import Cost, read_trajectories
from seatrial.interop.rows import ImportedTrial, ResultFile, validate_row
from seatrial.providers.decoding import mapping

_RESULT, _TRAJECTORY = "result.json", "trajectory.json"
_NO_REWARD = "a trajectory does not say whether its trial passed"


class _Verdict(Record, frozen=True):
    rewards: dict[str, float] | None = None


class _Failure(Record, frozen=True):
    exception_type: str
    exception_message: str = ""


class _Spent(Record, frozen=True):
    n_input_tokens: Count | None = None
    n_output_tokens: Count | None = None
    cost_usd: Cost | None = None


class _Period(Record, frozen=True):
    started_at: datetime | None = None
    finished_at: datetime | None = None


class _StepResult(Record, frozen=True):
    step_name: str
    verifier_result: _Verdict | None = None


class _TrialResult(Record, frozen=True):
    task_name: str
    task_id: dict[str, Json] = {}
    task_checksum: str = ""
    agent_result: _Spent | None = None
    agent_execution: _Period | None = None
    verifier_result: _Verdict | None = None
    exception_info: _Failure | None = None
    step_results: list[_StepResult] | None = None


def read_harbor(path: Path, columns: Mapping[str, str], pick: str | None) -> ResultFile:
    """Read one trajectory, or every trial under a folder. `pick` names one of several rewards."""
    places, finished = _trials_under(path) if path.is_dir() else ([_trial_folder(path) or path], True)
    if not places:
        raise input_error(path, None, f"The folder holds neither Harbor's {_RESULT} nor a {_TRAJECTORY}.")
    trials = map_collecting_errors(
        lambda place: _graded(place, pick) if place.is_dir() else _ungraded(place, columns.get("case")),
        places,
    )
    return ResultFile("Harbor", trials, finished=finished)


def _json(path: Path) -> Json:
    return parse_json(read_text(path), path)


def _result_in(folder: Path) -> Mapping[str, Json]:
    return mapping(_json(folder / _RESULT)) if (folder / _RESULT).is_file() else {}


def _planned(folder: Path) -> int:
    """How many trials the folder should hold, if it is a job's."""
    try:
        return msgspec.convert(_result_in(folder).get("n_total_trials", 0), Count, strict=False)
    except msgspec.ValidationError as error:
        raise input_error(folder / _RESULT, None, f"`n_total_trials` cannot be read: {error}.") from None


def _is_trial(folder: Path) -> bool:
    """A job has a result.json too, with none of a trial's keys."""
    return not _result_in(folder).keys().isdisjoint(_TrialResult.__struct_fields__)


def _trial_folder(trajectory: Path) -> Path | None:
    folder = trajectory.resolve().parent
    is_main = (folder.name, trajectory.name) == ("agent", _TRAJECTORY)
    return folder.parent if is_main and _is_trial(folder.parent) else None


def _trials_under(folder: Path) -> tuple[list[Path], bool]:
    """Also returns whether each job there has all the trials that it planned."""
    if _is_trial(folder):
        return [folder], True
    if (folder / _TRAJECTORY).is_file():
        return [_trial_folder(folder / _TRAJECTORY) or folder / _TRAJECTORY], True
    inner = sorted(each for each in folder.iterdir() if each.is_dir() and not each.is_symlink())
    found = [_trials_under(each) for each in inner]
    places = [place for each, _ in found for place in each]
    return places, len(places) >= _planned(folder) and all(finished for _, finished in found)


def _ungraded(path: Path, key: str | None) -> ImportedTrial:
    trace, cut_short = read_trajectories([path])
    folder = path.resolve().parent
    if key:
        name = _json(path)
        for part in key.split("."):
            name = mapping(name).get(part)
        if name is None:
            raise input_error(path, None, f"The trajectory has no {key!r}. Name another: --column case=KEY.")
    elif path.name != _TRAJECTORY:
        name = path.stem
    else:
        name = folder.parent.name.rsplit("__", 1)[0] if folder.name == "agent" else folder.name
    row = validate_row({"case": as_text(name), "status": "errored", "error": _NO_REWARD}, path, "the case")
    return ImportedTrial(row, trace=trace, unscorable=cut_short)


def _graded(folder: Path, pick: str | None) -> ImportedTrial:
    path = folder / _RESULT
    try:
        result = msgspec.convert(_json(path), _TrialResult, strict=False)
    except msgspec.ValidationError as error:
        raise input_error(path, None, f"This is not a Harbor trial's result: {error}.") from None
    parts = [folder / "steps" / step.step_name for step in result.step_results or ()] or [folder]
    files = [part / "agent" / _TRAJECTORY for part in parts]
    if all(file.is_file() for file in files):
        trace, unscorable = read_trajectories(files)
    else:
        trace, unscorable = Trace(), f"The trial has no {_TRAJECTORY}, so there is nothing to score."
    # The folder's name, which `import suite` takes as the case's id too.
    name = PurePosixPath(as_text(result.task_id.get("path")) or result.task_name).name or result.task_name
    row = validate_row({"case": name, **_outcome(result, pick, path)}, path, "the trial")
    return ImportedTrial(
        row, task=result.task_checksum, trace=_with_figures(trace, result), unscorable=unscorable
    )


def _outcome(result: _TrialResult, pick: str | None, path: Path) -> dict[str, Json]:
    rewards = result.verifier_result.rewards if result.verifier_result else None
    # Harbor leaves a step that has no reward out of the mean, which could make it 1.
    if not rewards or not all(step.verifier_result for step in result.step_results or ()):
        failure = result.exception_info
        why = f"{failure.exception_type}: {failure.exception_message}" if failure else "there is no reward"
        return {"status": "errored", "error": why}
    if pick and pick not in rewards:
        raise input_error(path, None, f"The trial has no reward {pick!r}. It has {', '.join(rewards)}.")
    name = pick or "reward"
    chosen = {name: rewards[name]} if name in rewards else rewards
    for name, value in chosen.items():
        if not 0 <= value <= 1:
            raise input_error(
                path, None, f"{name} is {value:g}, not from 0 to 1. Use --pick to choose another."
            )
    return {
        "passed": False if 0 in chosen.values() else None,  # Otherwise the score decides.
        "score": sum(chosen.values()) / len(chosen),
        "reason": "; ".join(f"{name} is {value:g}" for name, value in chosen.items() if value < 1),
    }


def _with_figures(trace: Trace, result: _TrialResult) -> Trace:
    spent, period = result.agent_result or _Spent(), result.agent_execution or _Period()
    start, end = period.started_at, period.finished_at
    return replace(
        trace,
        latency_ms=(end.timestamp() - start.timestamp()) * 1000 if start and end else trace.latency_ms,
        cost_usd=spent.cost_usd or trace.cost_usd,
        input_tokens=spent.n_input_tokens or trace.input_tokens,
        output_tokens=spent.n_output_tokens or trace.output_tokens,
    )
