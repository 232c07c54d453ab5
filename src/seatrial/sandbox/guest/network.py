"""Lead the addresses that are written in the agent's code to the gateway."""

from __future__ import annotations

import _socket
import os
import sys
from os.path import dirname, isfile, join, realpath

from seatrial.sandbox.guest.plan import Plan

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

NAME_SERVER = ("127.0.0.1", 53)
"""Where resolvers ask if nothing is configured."""
SYSTEM_BUNDLES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/cert.pem",
)
PACKAGE_BUNDLES = (
    "certifi/cacert.pem",
    "botocore/cacert.pem",
    "httplib2/cacerts.txt",
    "stripe/data/ca-certificates.crt",
)
"""Clients that name these files themselves obey no variable."""
_END = "-----END CERTIFICATE-----"
_BEGIN = "-----BEGIN CERTIFICATE-----"


def open_sockets(addresses: Iterable[tuple[str, int]]) -> list[int]:
    """Bind the name server and the hosts' addresses in this network, for the gateway to serve."""
    names = _socket.socket(type=_socket.SOCK_DGRAM)
    names.bind(NAME_SERVER)
    sockets = [names]
    for address in addresses:
        sockets.append(_socket.socket())
        sockets[-1].bind(address)
        sockets[-1].listen(1024)
    return [each.detach() for each in sockets]


def find_bundles(plan: Plan, program: str = "") -> set[str]:
    """Return the real paths of the files from which the agent's clients take their root certificates."""
    prefixes = {sys.prefix, plan.environment, join(plan.project, ".venv"), dirname(dirname(program))}
    folders = {*sys.path, *plan.python_paths}
    for library in (join(prefix, "lib") for prefix in prefixes if prefix):
        if os.access(library, os.R_OK) and os.path.isdir(library):
            versions = [name for name in os.listdir(library) if name.startswith("python")]
            folders |= {
                join(library, name, f"{kind}-packages") for name in versions for kind in ("site", "dist")
            }
    paths = [*SYSTEM_BUNDLES, *(join(folder, name) for folder in folders for name in PACKAGE_BUNDLES)]
    return {realpath(path) for path in paths if isfile(path)}


def write_bundle(path: str, certificates: str, kept: Iterable[str]) -> None:
    """Write the certificates, and those in the `kept` files."""
    for file in kept:
        if os.access(file, os.R_OK):
            with open(file, encoding="latin-1") as source:
                certificates += source.read()
    blocks = dict.fromkeys(each.partition(_END)[0] for each in certificates.split(_BEGIN)[1:])
    os.makedirs(dirname(path), exist_ok=True)
    with open(path, "w", encoding="latin-1") as bundle:
        bundle.writelines(f"{_BEGIN}{block}{_END}\n" for block in blocks)


def report_lookups(confined: bool) -> None:
    """Tell the gateway of Python's name lookups, where the sandbox shares the host's network.

    A confined lookup fails before it makes any call that the harness could see. Any other may lead to a provider.
    """
    socket = sys.modules["socket"]
    look_up = socket.getaddrinfo

    def report(host: str) -> None:
        from seatrial.sandbox.guest import tool_client

        try:  # noqa: SIM105
            tool_client.report({"type": "lookup", "host": host, "refused": confined})
        except Exception:  # There may be no trial, as while the agent is imported.
            pass

    def getaddrinfo(host: Any, *args: Any, **options: Any) -> Any:
        name = os.fsdecode(host or "")
        if not confined and "." in name and not name[-1].isdigit():
            report(name)
        try:
            return look_up(host, *args, **options)
        except socket.gaierror:
            if confined:
                report(name)
            raise

    vars(socket)["getaddrinfo"] = getaddrinfo


def lead_sockets(mocked: str) -> None:
    """Send Python's connections to a `host:port` that matches `mocked` through the gateway's proxy.

    This is for clients that ignore proxy variables, where the sandbox shares the host's network.
    """
    import re
    from binascii import b2a_base64

    socket, is_mocked = sys.modules["socket"], re.compile(mocked).fullmatch
    look_up, connect = socket.getaddrinfo, socket.socket.connect
    stand_ins: dict[str, str] = {}

    def name_of(host: Any) -> str:
        name = os.fsdecode(host or "").lower().rstrip(".")
        return next((each for each, address in list(stand_ins.items()) if address == name), name)

    def getaddrinfo(host: Any, port: Any, *args: Any, **options: Any) -> Any:
        if is_mocked(f"{name_of(host)}:{port}") and not name_of(host).startswith(("127.", "localhost")):
            high, low = divmod(len(stand_ins), 250)
            host = stand_ins.setdefault(name_of(host), f"127.0.{55 + high}.{1 + low}")
        return look_up(host, port, *args, **options)

    def connect_through_proxy(self: Any, address: Any) -> None:
        if not (isinstance(address, tuple) and is_mocked(target := f"{name_of(address[0])}:{address[1]}")):
            return connect(self, address)  # type: ignore[no-any-return]
        gateway, _, secret = os.environ["SEATRIAL_GATEWAY"].removeprefix("http://").partition("/")
        login = b2a_base64(f"agent:{secret}".encode(), newline=False).decode()
        timeout, (host, _, port) = self.gettimeout(), gateway.partition(":")
        self.settimeout(None)
        try:
            connect(self, (host, int(port)))
            _socket.socket.sendall(
                self, f"CONNECT {target} HTTP/1.1\r\nproxy-authorization: Basic {login}\r\n\r\n".encode()
            )
            if not _socket.socket.recv(self, 4096).startswith(b"HTTP/1.1 200"):
                raise ConnectionRefusedError(f"The gateway refused {target}.")
        finally:
            self.settimeout(timeout)

    vars(socket)["getaddrinfo"] = getaddrinfo
    socket.socket.connect = connect_through_proxy
