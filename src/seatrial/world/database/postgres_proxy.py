"""Relay an agent's PostgreSQL connections to its trial's clone, logging in for it.

Whatever user and database the agent asks for, it gets its own clone, so it holds no credential of the server's.
The messages are those of https://www.postgresql.org/docs/current/protocol-message-formats.html.
"""

import asyncio
import hashlib
import hmac
import os
import secrets
import socket
import ssl
import struct
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

_CANCEL, _ASK_FOR_TLS, _ASK_FOR_GSS = 80877102, 80877103, 80877104
_OK, _CLEARTEXT, _MD5, _SASL, _SASL_CONTINUE, _SASL_FINAL = 0, 3, 5, 10, 11, 12
_MAX_STARTUP = 10_000
_MAX_CONNECTIONS = 100
_MAX_KEPT = 16 << 20
_READ_SIZE = 64 << 10
_LOGIN_SECONDS = 60
_TERMINATE = b"X\0\0\0\4"
_SERVERS_FAULT = (b"C08", b"C28", b"C3D", b"C53", b"C57", b"C58")
"""The classes of error at the start of a session that the agent's own parameters cannot cause."""

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
ContextFor = Callable[[str], ssl.SSLContext]


class Login(NamedTuple):
    settings: dict[str, Any]
    """libpq's parameters, with one host and port."""
    session: dict[str, str]
    """The defaults of the session's settings."""


class Proxy:
    """Serves one trial. The agent's user name must end in `secret`. `fail` is told if the server cannot be used."""

    def __init__(
        self, login: Login, secret: str, fail: Callable[[str], None], tls: ContextFor, *, keeps_rows: bool
    ) -> None:
        self._tls = tls
        self._login, self._secret, self._fail = login, secret.encode(), fail
        self._tasks: set[asyncio.Task[None]] = set()
        self._replies: list[bytearray] = []
        self._room = _MAX_KEPT if keeps_rows else -1

    @property
    def rows(self) -> str | None:
        """The values that the agent's queries returned, or None if they were not all kept."""
        return (
            None if self._room < 0 else "\n".join(each for reply in self._replies for each in _values(reply))
        )

    def accept(self, client: socket.socket) -> None:
        if len(self._tasks) >= _MAX_CONNECTIONS:
            client.close()
            return
        self._tasks.add(task := asyncio.create_task(self._serve(client)))
        task.add_done_callback(self._tasks.discard)

    async def close(self, patience: float) -> bool:
        """Wait for the server to finish what the agent sent. Returns whether it did."""
        busy = (await asyncio.wait(self._tasks, timeout=patience))[1] if self._tasks else set()
        for task in busy:
            task.cancel()
        await asyncio.gather(*busy, return_exceptions=True)
        return not busy

    async def _serve(self, client: socket.socket) -> None:
        writers: list[asyncio.StreamWriter] = []
        try:
            with suppress(OSError, EOFError, ValueError):  # The agent hung up, or speaks another protocol.
                agent = await _accepted(client)
                writers.append(agent[1])
                code, body = await _read_startup(agent, self._tls)
                if server := await self._start_session(code, body, agent[1], writers):
                    async with asyncio.TaskGroup() as both:
                        upwards = both.create_task(_forward(agent[0], server[1]))
                        await self._answer(server[0], agent[1])
                        upwards.cancel()
        finally:
            for writer in writers:
                writer.close()
            if not writers:
                client.close()

    async def _start_session(
        self, code: int, body: bytes, agent: asyncio.StreamWriter, writers: list[asyncio.StreamWriter]
    ) -> Streams | None:
        words = body.split(b"\0")
        asked = {name: value for name, value in zip(words[::2], words[1::2], strict=False) if name}
        is_agent = not self._secret or hmac.compare_digest(asked.get(b"user", b""), b"agent" + self._secret)
        if not (is_agent or code == _CANCEL):
            agent.write(_error("Connect with the URL that Seatrial gave the agent."))
            return None
        try:
            async with asyncio.timeout(_LOGIN_SECONDS):
                server = await _open(self._login.settings, writers)
                if code == _CANCEL:  # It holds the secret of the session that it is for.
                    server[1].write(_startup(code, body))
                    await server[0].read()
                    return None
                server[1].write(_startup(code, self._parameters(asked)))
                agent.write(await _authenticate(server, self._login.settings))
                return server
        except _Rejected as rejected:
            agent.write(_message(b"E", rejected.fields))
        except (OSError, EOFError, ValueError, KeyError) as error:
            self._fail(f"The agent could not be connected to its database: {error or type(error).__name__}")
        return None

    def _parameters(self, asked: dict[bytes, bytes]) -> bytes:
        settings, options = self._login.settings, asked.get(b"options", b"").lower()
        given = {name.lower() for name in asked}
        defaults = {
            name.encode(): value.encode()
            for name, value in self._login.session.items()
            if name.lower().encode() not in given and f"{name.lower()}=".encode() not in options
        }
        own = {b"user": settings["user"].encode(), b"database": settings["dbname"].encode()}
        parameters = (defaults | asked | own).items()
        return b"".join(b"%b\0%b\0" % each for each in parameters if each[0] != b"replication") + b"\0"

    async def _answer(self, server: asyncio.StreamReader, agent: asyncio.StreamWriter) -> None:
        """Read to the end though the agent has gone, since the server is at work until then."""
        self._replies.append(kept := bytearray())
        with suppress(OSError):
            while chunk := await server.read(_READ_SIZE):
                self._room -= len(chunk)
                if self._room >= 0:
                    kept += chunk
                if not agent.is_closing():
                    with suppress(OSError):
                        agent.write(chunk)
                        await agent.drain()


class _Rejected(Exception):
    """The server refused the session for a reason of the agent's, such as an unknown setting."""

    def __init__(self, fields: bytes) -> None:
        self.fields = fields


async def _forward(agent: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while (chunk := await agent.read(_READ_SIZE)) and not server.is_closing():
            server.write(chunk)
            await server.drain()
    if not server.is_closing():
        server.write(_TERMINATE)  # A TLS connection cannot be half closed.


async def _accepted(client: socket.socket) -> Streams:
    """Unlike those of `open_connection`, these streams take the server's part in TLS."""
    loop = asyncio.get_running_loop()
    streams: asyncio.Future[Streams] = loop.create_future()
    protocol = asyncio.StreamReaderProtocol(asyncio.StreamReader(), lambda *both: streams.set_result(both))
    await loop.connect_accepted_socket(lambda: protocol, client)
    return await streams


async def _read_startup(agent: Streams, tls: ContextFor) -> tuple[int, bytes]:
    while True:
        size, code = struct.unpack(">II", await agent[0].readexactly(8))
        if not 8 <= size <= _MAX_STARTUP:
            raise ValueError(size)
        body = await agent[0].readexactly(size - 8)
        if code not in (_ASK_FOR_TLS, _ASK_FOR_GSS):
            return code, body
        agent[1].write(b"S" if code == _ASK_FOR_TLS else b"N")
        if code == _ASK_FOR_TLS:
            await agent[1].start_tls(tls(agent[1].get_extra_info("sockname")[0]))


async def _open(settings: dict[str, Any], writers: list[asyncio.StreamWriter]) -> Streams:
    host, port = settings["host"], settings["port"]
    if host.startswith("/"):
        reader, writer = await asyncio.open_unix_connection(f"{host}/.s.PGSQL.{port}")
    else:
        reader, writer = await asyncio.open_connection(settings.get("hostaddr", host), port)
    writers.append(writer)
    mode = _setting(settings, "sslmode") or (
        "verify-full" if _setting(settings, "sslrootcert") == "system" else "prefer"
    )
    if mode != "disable" and not host.startswith("/"):
        writer.write(_startup(_ASK_FOR_TLS, b""))
        if await reader.read(_READ_SIZE) == b"S":
            await writer.start_tls(_tls_context(settings, mode), server_hostname=host)
        elif mode not in ("allow", "prefer"):
            raise ValueError(f"the server offers no TLS, and sslmode is {mode}")
    return reader, writer


def _setting(settings: dict[str, Any], name: str) -> str | None:
    return settings.get(name) or os.environ.get(f"PG{name.upper()}")


def _tls_context(settings: dict[str, Any], mode: str) -> ssl.SSLContext:
    """Verify the server as libpq would in this `sslmode`."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = mode == "verify-full"
    authority = _setting(settings, "sslrootcert") or os.path.expanduser("~/.postgresql/root.crt")
    if authority == "system":
        context.load_default_certs()
    elif mode.startswith("verify") or os.path.exists(authority):
        context.load_verify_locations(authority)
    else:
        context.verify_mode = ssl.CERT_NONE
    if certificate := _setting(settings, "sslcert"):
        context.load_cert_chain(certificate, _setting(settings, "sslkey"), settings.get("sslpassword"))
    return context


async def _authenticate(server: Streams, settings: dict[str, Any]) -> bytes:
    """Log in, and return the messages that tell the agent so."""
    reader, writer = server
    password, scram, passed_on = settings["password"].encode(), _Scram(), b""
    while True:
        kind, size = struct.unpack(">cI", await reader.readexactly(5))
        body = await reader.readexactly(size - 4)
        if kind == b"E":
            fields = body.split(b"\0")
            if not any(field.startswith(_SERVERS_FAULT) for field in fields):
                raise _Rejected(body)
            raise ValueError(
                next(each[1:] for each in fields if each.startswith(b"M")).decode(errors="replace")
            )
        step, data = (int.from_bytes(body[:4], "big"), body[4:]) if kind == b"R" else (None, b"")
        if step is None or step == _OK:
            passed_on += _message(kind, body)
            if kind == b"Z":
                return passed_on
        elif step == _CLEARTEXT:
            writer.write(_message(b"p", password + b"\0"))
        elif step == _MD5:
            stored = hashlib.md5(password + settings["user"].encode()).hexdigest().encode()
            writer.write(_message(b"p", b"md5%b\0" % hashlib.md5(stored + data).hexdigest().encode()))
        elif step == _SASL:
            first = b"n,," + scram.first
            writer.write(_message(b"p", b"SCRAM-SHA-256\0" + struct.pack(">I", len(first)) + first))
        elif step == _SASL_CONTINUE:
            writer.write(_message(b"p", scram.prove(password, data)))
        elif step != _SASL_FINAL or not hmac.compare_digest(data, scram.expected):
            raise ValueError("the server does not let a new role log in with a password. See its pg_hba.conf")


class _Scram:
    """The client's side of SCRAM-SHA-256 (RFC 7677)."""

    def __init__(self) -> None:
        self.first = b"n=,r=" + secrets.token_hex(16).encode()
        self.expected = b""

    def prove(self, password: bytes, challenge: bytes) -> bytes:
        fields = {each[:1]: each[2:] for each in challenge.split(b",")}
        if not fields[b"r"].startswith(self.first[5:]):
            raise ValueError("the server answered another login")
        salted = hashlib.pbkdf2_hmac("sha256", password, b64decode(fields[b"s"]), int(fields[b"i"]))
        final = b"c=biws,r=" + fields[b"r"]
        signed = b",".join([self.first, challenge, final])
        self.expected = b"v=" + b64encode(
            hmac.digest(hmac.digest(salted, b"Server Key", "sha256"), signed, "sha256")
        )
        key = hmac.digest(salted, b"Client Key", "sha256")
        signature = hmac.digest(hashlib.sha256(key).digest(), signed, "sha256")
        return (
            final + b",p=" + b64encode(bytes(one ^ other for one, other in zip(key, signature, strict=True)))
        )


def _values(replies: bytearray) -> Iterator[str]:
    """Yield the values in the server's rows, and what COPY sent."""
    at = 0
    with suppress(struct.error):  # The last message may be cut.
        while at < len(replies):
            kind, size = struct.unpack_from(">cI", replies, at)
            field, at = at + 7, at + 1 + size
            if kind == b"d":
                yield replies[field - 2 : at].decode(errors="replace")
            while kind == b"D" and field < at:
                length = max(0, struct.unpack_from(">i", replies, field)[0])
                value, field = replies[field + 4 : field + 4 + length], field + 4 + length
                is_binary_number = length in (2, 4, 8) and 0 in value
                yield (
                    str(int.from_bytes(value, "big", signed=True))
                    if is_binary_number
                    else value.decode(errors="replace")
                )


def _startup(code: int, body: bytes) -> bytes:
    return struct.pack(">II", len(body) + 8, code) + body


def _message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack(">I", len(body) + 4) + body


def _error(text: str) -> bytes:
    return _message(b"E", b"SFATAL\0VFATAL\0C28000\0M%b\0\0" % text.encode())
