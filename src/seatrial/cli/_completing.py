"""Complete options and arguments in a shell, according to their metavars, such as RUN or FILE."""

import re

import click
from click.shell_completion import CompletionItem

_RUN = re.compile(r"RUN|RUN_\w|BASE|CANDIDATE")
_PATH = re.compile(r"SUITES?|FILES?|FOLDER|SNAPSHOT")
# Shells put a completion on the command line unquoted, and a label may be a teammate's.
_SAFE_LABEL = re.compile(r"\w[\w.@/+-]*")
_NEWEST_RUNS = 200


def add_completion(parameter: click.Parameter) -> None:
    if isinstance(parameter.type, click.Choice | click.Path):
        return
    words = re.findall(r"\w+", parameter.metavar or (parameter.name or "").upper())
    if any(map(_RUN.fullmatch, words)):
        parameter.shell_complete = _runs  # type: ignore[method-assign]
    elif any(map(_PATH.fullmatch, words)):
        parameter.shell_complete = _files  # type: ignore[method-assign]


def _files(ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    return [CompletionItem(incomplete, type="file")]


def _runs(ctx: click.Context, incomplete: str) -> list[CompletionItem]:
    """Offer labels, and ids once one is begun or a run has no label. Else offer files, as a baseline may be one."""
    from seatrial.core.errors import SeatrialError
    from seatrial.store.location import store_exists

    if not store_exists():
        return _files(ctx, incomplete)
    from seatrial.store.store import open_store

    try:
        with open_store() as store:
            runs = [each.run for each in store.list_runs(limit=_NEWEST_RUNS)]
    except SeatrialError:
        return []
    names = [run.label if _SAFE_LABEL.fullmatch(run.label or "") else run.id for run in runs]
    names += [run.id for run in runs if len(incomplete) > 1]
    found = dict.fromkeys(name for name in names if name and name.startswith(incomplete))
    return [CompletionItem(name) for name in found] or _files(ctx, incomplete)
