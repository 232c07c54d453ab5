"""Process setup that the server and workers share: required packages, logging and child processes."""

import json
import logging
import os
import sys
from datetime import UTC, datetime
from importlib.util import find_spec

from seatrial.core.errors import InputError, install_hint

SECONDS_TO_STOP = 20
"""How long a child process that hosts a run gets to save its trials before it is killed."""

_TEAM_MODULES = ("croniter", "procrastinate", "prometheus_client", "psycopg", "redis")
_SERVER_MODULES = (
    "fastapi",
    "fastapi_offline",
    "jinja2",
    "plotly",
    "python_multipart",
    "uvicorn",
    "websockets",
)
_LOG_FORMAT = "SEATRIAL_LOG_FORMAT"
_FIELDS = ("team", "run", "duty")
"""The fields that a logging call may add with `extra`."""


class _JsonFormatter(logging.Formatter):
    def __init__(self, run: str | None) -> None:
        super().__init__()
        self._run = run

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: getattr(record, name, None) for name in _FIELDS},
            "run": getattr(record, "run", self._run),
            "traceback": record.exc_info and self.formatException(record.exc_info),
        }
        return json.dumps({name: value for name, value in entry.items() if value}, default=str)


def set_up_logs(run: str | None = None) -> None:
    """Log to standard error, as text or JSON. A process that works on one `run` names it in each line."""
    about = f"Run {run}: " if run else ""
    formats = {
        "text": logging.Formatter(f"%(asctime)s %(levelname)s {about}%(message)s"),
        "json": _JsonFormatter(run),
    }
    chosen = os.environ.get(_LOG_FORMAT, "").strip().lower() or "text"
    if chosen not in formats:
        raise InputError(f"{_LOG_FORMAT} is {chosen!r}. Set it to text or json.")
    handler = logging.StreamHandler()
    handler.setFormatter(formats[chosen])
    logging.basicConfig(handlers=[handler])
    logging.getLogger("seatrial").setLevel(logging.INFO)
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


def module_command(module: str, *arguments: str) -> list[str]:
    """Return the command that runs a module in a child process. `-P` keeps users' files off its import path."""
    return [sys.executable, "-P", "-m", module, *arguments]


def has_team_extra() -> bool:
    return not _missing(_TEAM_MODULES)


def require_team_extra() -> None:
    if missing := _missing(_TEAM_MODULES):
        raise InputError(f"Workers need {missing}. {install_hint('team')}")


def require_server_extra() -> None:
    if missing := _missing(_SERVER_MODULES):
        raise InputError(f"The server needs {missing}. {install_hint('server')}")


def _missing(modules: tuple[str, ...]) -> str:
    return ", ".join(name for name in modules if find_spec(name) is None)
