"""The log of a server or a worker, on standard error."""

import json
import logging
import os
from datetime import UTC, datetime

from seatrial.core.errors import InputError

VARIABLE = "SEATRIAL_LOG_FORMAT"
_FIELDS = ("team", "run", "duty")
"""What a call may add with `extra`."""


class _Json(logging.Formatter):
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
    """`run` is for a process that works on only one."""
    about = f"Run {run}: " if run else ""
    formats = {"text": logging.Formatter(f"%(asctime)s %(levelname)s {about}%(message)s"), "json": _Json(run)}
    chosen = os.environ.get(VARIABLE, "").strip().lower() or "text"
    if chosen not in formats:
        raise InputError(f"{VARIABLE} is {chosen!r}. Set it to text or json.")
    handler = logging.StreamHandler()
    handler.setFormatter(formats[chosen])
    logging.basicConfig(handlers=[handler])
    logging.getLogger("seatrial").setLevel(logging.INFO)
    logging.getLogger("psycopg.pool").setLevel(logging.ERROR)
