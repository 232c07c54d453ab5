"""Capture a scheduled snapshot. This runs in its own process, because it imports the operator's code."""

import sys
from datetime import datetime
from pathlib import Path

import msgspec

from seatrial.authoring.snapshots.capture import capture_to_file
from seatrial.core.errors import SeatrialError
from seatrial.server.automation.settings import Capture, secret


def main() -> None:
    capture, due = msgspec.json.decode(sys.stdin.buffer.read(), type=tuple[Capture, datetime])
    out = Path(capture.out.replace("{time}", f"{due:%Y-%m-%dT%H%M}"))
    settings = {name: secret(variable) for name, variable in capture.with_env.items()}
    try:
        capture_to_file(
            capture.live, out, scope=capture.scope, settings=settings, pseudonyms=capture.pseudonyms
        )
    except SeatrialError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
