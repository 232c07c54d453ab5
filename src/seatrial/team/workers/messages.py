"""What a worker and the host of a run say to each other, a line of JSON at a time."""

import msgspec

from seatrial.runner.schedule import Turn
from seatrial.team.workers.order import Stop


class Brief(msgspec.Struct, frozen=True, array_like=True):
    """The first line that a host is sent."""

    team: str
    run_id: str
    ticket: int
    lanes: int


class Request(msgspec.Struct, frozen=True, array_like=True):
    number: int
    """Number 0 is never sent, and is answered once the host is ready."""
    trial: Turn | None
    """None asks for every finished trial to be in the store."""


class Reply(msgspec.Struct, frozen=True, array_like=True):
    number: int
    stop: Stop | None = None
    """Why the run cannot go on."""


LONGEST_LINE = 1 << 24
SECONDS_TO_STOP = 20
"""What a host gets, once its worker has hung up, to save its trials."""
read_brief = msgspec.json.Decoder(Brief).decode
read_request = msgspec.json.Decoder(Request).decode
read_reply = msgspec.json.Decoder(Reply).decode


def line(message: Brief | Request | Reply) -> bytes:
    return msgspec.json.encode(message) + b"\n"
