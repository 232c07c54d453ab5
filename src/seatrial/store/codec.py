"""Encode, decode and compress stored records."""

import hashlib
import io
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import zstandard

from seatrial.core.base import Record
from seatrial.core.errors import PlatformError

T = TypeVar("T")

_PIECE_BYTES = 1 << 18
_encode = msgspec.json.Encoder().encode


def encode(value: object) -> bytes:
    """Encode as one line of JSON. A lone surrogate, which UTF-8 cannot hold, is written as `\\ud83d`."""
    try:
        return _encode(value)
    except UnicodeEncodeError:
        return _encode(_escape_surrogates(msgspec.to_builtins(value)))


def encode_checked(record: Record) -> bytes:
    """Encode a record and check that it decodes: one bad record would fail every bulk read."""
    content = encode(record)
    try:
        msgspec.json.decode(content, type=type(record))
    except msgspec.ValidationError as error:
        raise PlatformError(f"A malformed {type(record).__name__} was not stored: {error}.") from error
    return content


def _escape_surrogates(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_escape_surrogates(key): _escape_surrogates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_escape_surrogates(item) for item in value]
    return value


def decode(content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(error) from error


def compress(content: bytes) -> bytes:
    return _compressor().compress(content)


def packed_list(items: Sequence[object], before: bytes = b"", after: bytes = b"") -> tuple[str, bytes]:
    """Return the digest and the compressed form of a list's JSON between two texts, never holding all of it."""

    def pieces() -> Iterator[bytes]:
        yield before + b"["
        start, size = 0, 1
        while batch := items[start : start + size]:
            yield b"," * bool(start) + (content := encode(batch))[1:-1]
            start, size = start + size, min(2 * size, size * _PIECE_BYTES // len(content) + 1)
        yield b"]" + after

    hashed, size = hashlib.sha256(), 0
    for piece in pieces():
        hashed.update(piece)
        size += len(piece)
    compressor, packed = _compressor().compressobj(size), io.BytesIO()
    packed.writelines(map(compressor.compress, pieces()))
    packed.write(compressor.flush())
    return hashed.hexdigest()[:24], packed.getvalue()


def _compressor() -> zstandard.ZstdCompressor:
    return zstandard.ZstdCompressor(level=1, write_checksum=True)


def decompress(content: bytes) -> bytes:
    try:
        return zstandard.decompress(content)
    except zstandard.ZstdError as error:
        raise _damaged(error) from error


def _damaged(error: Exception) -> PlatformError:
    return PlatformError(
        f"The store holds a record that cannot be read ({error}). "
        "If a newer Seatrial wrote it, upgrade; otherwise restore the store from a backup."
    )
