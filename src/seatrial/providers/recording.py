"""Save the calls of models and real services in a folder, and load them for a replay."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Final, TypeVar

import msgspec

from seatrial.core.base import Json, Record, as_text, digest
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.ports import ToolReply
from seatrial.core.text import around_difference
from seatrial.core.trace import RequestDifference
from seatrial.files.output import replacing
from seatrial.providers.api import Reply
from seatrial.providers.base import ProviderApi, Request
from seatrial.providers.call import Answer
from seatrial.providers.secrets import Scrubber

SERVICES = "services"
"""The subfolder that holds the replies of real services."""
_ABSENT: Final = object()
_Entry = TypeVar("_Entry")


class RecordedCall(Record, frozen=True):
    """One call and its answer."""

    digest: str
    """Of the request."""
    request: Json
    status: int
    content_type: str
    body: str
    reply: Reply
    streamed: bool = False
    cut: bool = False
    cost_usd: float | None = None
    at_ms: float = 0
    duration_ms: float = 0
    binary: bytes = b""
    """Takes the place of `body` if that is not UTF-8."""
    headers: dict[str, str] = {}
    """The reply's `returned_headers`, from which an SDK may read an error's type."""
    version: int = 1
    """2 since recordings hold the replies of services too."""

    def answer(self) -> Answer:
        headers = {"content-type": self.content_type, **self.headers}
        return Answer(
            self.status,
            headers,
            self.binary or self.body.encode(),
            self.reply,
            self.streamed,
            self.cut,
            self.cost_usd,
        )


class ServiceReply(Record, frozen=True):
    """What a real server sent, or what a real function gave."""

    status: int = 0
    headers: dict[str, str] = {}
    body: str = ""
    binary: bytes = b""
    """Takes the place of `body` if that is not UTF-8."""
    function: ToolReply | None = None

    @classmethod
    def of(cls, status: int, headers: dict[str, str], content: bytes) -> "ServiceReply":
        try:
            return cls(status, headers, content.decode())
        except UnicodeDecodeError:
            return cls(status, headers, binary=content)

    @property
    def content(self) -> bytes:
        return self.binary or self.body.encode()


class RecordedRequest(Record, frozen=True):
    """One request to a real service, and its reply."""

    digest: str
    request: Json
    reply: ServiceReply | None = None
    """None if the trial ended first."""
    duration_ms: float = 0
    after: tuple[str, ...] = ()
    """The digests of the trial's writes to that service which had ended when this request began."""
    during: tuple[str, ...] = ()
    """Those of the writes that overlapped it."""


def identity(request: Request, scrubber: Scrubber) -> Json:
    """Return all of a request that can change its answer. An SDK's version and the key cannot."""
    api = request.provider
    return scrubber.data({"route": api.name + request.path, **api.variant(request), "body": request.body})


def recorded_call(request: Request, answer: Answer, scrubber: Scrubber) -> RecordedCall:
    asked = identity(request, scrubber)
    content = request.format.stream().scrubbed(answer.body, scrubber.raw) if answer.streamed else answer.body
    try:
        body, binary = scrubber.text(content.decode()), b""
    except UnicodeDecodeError:
        body, binary = "", scrubber.raw(content)
    returned = request.provider.returned_headers
    return RecordedCall(
        digest=digest(asked),
        request=asked,
        status=answer.status,
        content_type=answer.headers.get("content-type", "application/json"),
        body=body,
        reply=scrubber.data(answer.reply),
        streamed=answer.streamed,
        cut=answer.cut,
        cost_usd=answer.cost_usd,
        binary=binary,
        headers={name: scrubber.text(value) for name, value in answer.headers.items() if name in returned},
        version=2,
    )


class Recording:
    """A folder in which each file holds a trial's calls, or one call of Seatrial's own."""

    def __init__(self, folder: Path, *, replay: bool) -> None:
        self.folder = folder
        self.replay = replay
        self._own_calls: Counter[str] = Counter()
        if replay and not folder.is_dir():
            raise InputError(f"There is no recording at {folder}. Make one with --record.")
        if not replay:
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise InputError(f"Cannot record to {folder}: {error.strerror}. Name a folder.") from None

    def keep_in_use(self, apis: Sequence[ProviderApi], listed: Collection[str]) -> None:
        """Note which providers are in use, so that a replay without their keys gives the agent the same variables."""
        file = self.folder / "providers.txt"
        try:
            names = set(file.read_text().split()) if file.exists() else set()
            if self.replay:
                for api in apis:
                    api.in_use = api.name in names or api.name in listed
            elif any(api.on_demand and api.in_use for api in apis):
                names |= {api.name for api in apis if api.in_use}
                file.write_text("".join(f"{name}\n" for name in sorted(names)))
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot use {file}: {error}. Remove it, and record again.") from None

    def trial_file(self, case: str, repeat: int) -> Path:
        return self.folder / f"{_name_of(case)}.{repeat}.json"

    def service_file(self, case: str, repeat: int) -> Path:
        return self.folder / SERVICES / _name_of(case) / f"{repeat}.json"

    @property
    def predates_services(self) -> bool:
        """Whether this is a replay of a recording that Seatrial 0.1 made, which forwarded requests in a replay."""
        if not self.replay or (self.folder / SERVICES).exists():
            return False
        files = [*self.folder.glob("*.json"), *self.folder.glob("own/*.json")]
        return bool(files) and all({call.version for call in self.load(file)} == {1} for file in files)

    def own_file(self, asked: Json, *, repeatable: bool = False) -> Path:
        """Return another file each time that the same request is made, unless its reply is `repeatable`."""
        name = digest(asked)
        self._own_calls[name] = 1 if repeatable else self._own_calls[name] + 1
        return self.folder / "own" / f"{name}.{self._own_calls[name]}.json"

    def has_own(self, asked: Json) -> bool:
        return (self.folder / "own" / f"{digest(asked)}.1.json").exists()

    def load(self, file: Path) -> list[RecordedCall]:
        return _load(file, list[RecordedCall])

    def load_requests(self, file: Path) -> list[RecordedRequest]:
        return _load(file, list[RecordedRequest])

    def save(self, file: Path, calls: Sequence[RecordedCall | RecordedRequest]) -> None:
        try:
            if calls:
                with replacing(file) as output:
                    output.write(msgspec.json.format(msgspec.json.encode(calls)) + b"\n")
            else:
                file.unlink(missing_ok=True)
        except (OSError, InputError) as error:
            raise PlatformError(f"The recording failed. {error}") from None


def _name_of(case: str) -> str:
    # The digest keeps apart ids that differ only in letter case or in what a file name cannot hold.
    return f"{re.sub('[^A-Za-z0-9_]+', '-', case)[:60].strip('-')}.{digest(case)[:12]}"


def _load(file: Path, kind: type[list[_Entry]]) -> list[_Entry]:
    try:
        return msgspec.json.decode(file.read_bytes().removeprefix(b"\xef\xbb\xbf"), type=kind)
    except FileNotFoundError:
        return []
    except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise PlatformError(f"Cannot read {file}: {error}. Record it again with --record.") from None


def differences(old: Json, new: Json, place: str = "request") -> Iterator[RequestDifference]:
    """Yield each place where two requests, as `identity` gives them, differ."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from differences(old.get(key, _ABSENT), new.get(key, _ABSENT), f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for index, pair in enumerate(zip_longest(old, new, fillvalue=_ABSENT)):
            yield from differences(*pair, f"{place}[{index}]")
    elif old != new or type(old) is not type(new):
        place = place.removeprefix("request.").removeprefix("body.")
        one, other = around_difference(_written(old), _written(new), 100)
        yield RequestDifference(
            place[:200],
            repr(one) if isinstance(old, str) else one,
            repr(other) if isinstance(new, str) else other,
        )


def _written(value: Json) -> str:
    return "absent" if value is _ABSENT else "null" if value is None else as_text(value)
