"""Open the recordings in which a run keeps its calls, or from which it answers them."""

from collections.abc import Iterator
from pathlib import Path

from seatrial.core.base import digest, digest_bytes
from seatrial.core.errors import InputError, PlatformError, Problem
from seatrial.core.held_out import is_held_out
from seatrial.core.suite import Suite
from seatrial.core.text import some_of
from seatrial.files.text import read_bytes
from seatrial.providers.recording import SERVICES, Recording
from seatrial.runner.options import RunOptions


def model_recording(suite: Suite, options: RunOptions) -> Recording | None:
    if not (folder := options.replay or options.record):
        return None
    if any(is_held_out(case.id) for case in suite.cases):
        raise InputError("A recording would hold the held-out cases. Run without --record and --replay.")
    return Recording(Path(folder), replay=bool(options.replay))


def service_recording(suite: Suite, models: Recording | None) -> Recording | None:
    """The suite's own recording wins, so that its services are reached only when that one is being made."""
    if suite.recorded_services:
        folder = Path(suite.source.folder, suite.recorded_services)
        if models and models.folder.resolve() == folder.resolve():
            return models
        if not folder.is_dir():
            message = f"`recorded_services` names no folder. Make the recording with --record {folder}."
            raise InputError(Problem(message, suite.source.path or None))
        return Recording(folder, replay=True)
    toolsets = (suite.tools, *(case.tools for case in suite.cases))
    if models and any(tool.safe_to_call for tools in toolsets for tool in tools.values()):
        return models
    return models if models and _forwards(suite) and not models.predates_services else None


def check_recording(suite: Suite) -> None:
    """Raise `InputError` if the suite's own recording is missing, or has files that cannot be read."""
    if not (recording := service_recording(suite, None)):
        return
    problems = []
    for file in sorted((recording.folder / SERVICES).glob("*/*.json")):
        try:
            recording.load_requests(file)
        except PlatformError as error:
            problems.append(Problem(str(error)))
    if problems:
        raise InputError(*problems)


def services_digest(services: Recording | None) -> str | None:
    """Digest the replies from which a run's services are answered."""
    if not (services and services.replay):
        return None
    files = sorted((services.folder / SERVICES).glob("*/*.json"))
    # A checkout on Windows may have other line ends.
    return digest([digest_bytes(read_bytes(each).replace(b"\r\n", b"\n")) for each in files])


def still_real(suite: Suite, models: Recording | None, services: Recording | None) -> Iterator[str]:
    """Yield a note for each way in which a replay reaches a real server, or a run that records does not."""
    if models and services and services.replay and not models.replay:
        yield (
            f"Only the models are recorded in {models.folder}. The services are answered from the suite's "
            f"`recorded_services`. To record them, pass --record {services.folder}."
        )
    if not (models and models.replay):
        return
    if _forwards(suite) and not services:
        yield (
            "This recording is from a version that kept no replies of services, so forwarded requests are really "
            "sent. Record the run again to keep them."
        )
    if names := [name for name, tool in suite.tools.items() if tool.connect_to]:
        yield f"`connect_to` cannot be recorded, so the connections of {some_of(names)} are real. Use `forward_to`."


def _forwards(suite: Suite) -> bool:
    return any(tool.forward_to for tool in suite.tools.values())
