"""The run's certificate authority. Its key exists only in this process's memory."""

import hashlib
import os
import re
import secrets
import socket
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache

from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

_NAME = "Seatrial sandbox"
_HOST = re.compile(r"[\w.-]{1,253}", re.ASCII)

# Any agent may need the authority's certificate from its first moment, and importing `cryptography.x509` would add
# 20 ms to every run. So that one certificate is encoded here, and the library builds all others.
_INTEGER, _BITS, _UTF8, _UTC_TIME, _LONG_TIME, _SEQUENCE, _SET = 2, 3, 12, 23, 24, 48, 49
_VERSION_3 = bytes.fromhex("a003020102")
_ECDSA_WITH_SHA256 = bytes.fromhex("300a06082a8648ce3d040302")
_KEY_ON_P256 = bytes.fromhex("301306072a8648ce3d020106082a8648ce3d030107")
_COMMON_NAME = bytes.fromhex("0603550403")
_IS_AN_AUTHORITY = bytes.fromhex("30120603551d130101ff040830060101ff020100")
_SIGNS_CERTIFICATES = bytes.fromhex("300e0603551d0f0101ff040403020106")
_KEY_IDENTIFIER = bytes.fromhex("301d0603551d0e04160414")
_EXTENSIONS = 0xA3


class Authority:
    def __init__(self) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        self.context_for = lru_cache(maxsize=256)(self._context_for)

    @cached_property
    def certificate(self) -> str:
        """In PEM. It is valid for a century, since an agent's clock may be set to any date."""
        public = self._key.public_key().public_numbers()
        point = b"\4" + public.x.to_bytes(32) + public.y.to_bytes(32)
        name = _der(_SEQUENCE, _der(_SET, _der(_SEQUENCE, _COMMON_NAME, _der(_UTF8, _NAME.encode()))))
        identifier = _KEY_IDENTIFIER + hashlib.sha256(point).digest()[:20]
        signed = _der(
            _SEQUENCE,
            _VERSION_3,
            _integer(secrets.randbits(120) + 1),
            _ECDSA_WITH_SHA256,
            name,
            _der(_SEQUENCE, _der(_UTC_TIME, b"000101000000Z"), _der(_LONG_TIME, b"21000101000000Z")),
            name,
            _der(_SEQUENCE, _KEY_ON_P256, _der(_BITS, b"\0", point)),
            _der(_EXTENSIONS, _der(_SEQUENCE, _IS_AN_AUTHORITY, _SIGNS_CERTIFICATES, identifier)),
        )
        signature = _der(_BITS, b"\0", self._key.sign(signed, ec.ECDSA(hashes.SHA256())))
        return ssl.DER_cert_to_PEM_cert(_der(_SEQUENCE, signed, _ECDSA_WITH_SHA256, signature))

    def secure(self, client: socket.socket, host: str) -> ssl.SSLSocket:
        """Serve TLS on a copy of the socket, as `host` unless the client names another in `server_hostname`."""
        secured = self.context_for(host).wrap_socket(
            client.dup(), server_side=True, do_handshake_on_connect=False
        )
        secured.server_hostname = host
        return secured

    def _on_name(self, client: ssl.SSLSocket, name: str | None, _: ssl.SSLContext) -> None:
        if name and _HOST.fullmatch(name):
            client.server_hostname = name.lower().rstrip(".")
            client.context = self.context_for(client.server_hostname)

    def _context_for(self, host: str) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate, key = self._issue(host)
        with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
            context.load_cert_chain(certificate_path, key_path)
        context.set_alpn_protocols(["h2", "http/1.1"])
        context.sni_callback = self._on_name  # type: ignore[assignment]
        # Sending a ticket to a client that has gone would fail the handshake, and lose its request.
        context.num_tickets = 0
        return context

    def _issue(self, host: str) -> tuple[bytes, bytes]:
        """Return a certificate for `host` and its key, in PEM."""
        from ipaddress import ip_address

        from cryptography import x509
        from cryptography.hazmat.primitives import serialization

        ours = x509.load_pem_x509_certificate(self.certificate.encode())
        identifier = ours.extensions.get_extension_for_class(x509.SubjectKeyIdentifier).value
        key = ec.generate_private_key(ec.SECP256R1())
        names: list[x509.GeneralName]
        try:
            # A client that was made at import knows the gateway by the address that all slots share.
            names = [x509.IPAddress(each) for each in {ip_address(host), ip_address("127.0.0.1")}]
        except ValueError:
            names = [x509.DNSName(host)]
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, host[:64])]))
            .issuer_name(ours.subject)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(ours.not_valid_before_utc)
            .not_valid_after(ours.not_valid_after_utc)
            .add_extension(x509.SubjectAlternativeName(names), critical=False)
            .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier(identifier.digest, None, None), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        plain = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        return certificate.public_bytes(pem), plain


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """`ssl` reads keys only from paths. That of a pipe keeps them off the disk."""
    reading, writing = os.pipe()
    try:
        with open(writing, "wb") as pipe:
            pipe.write(content)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)


def _integer(value: int) -> bytes:
    return _der(_INTEGER, value.to_bytes(value.bit_length() // 8 + 1))


def _der(tag: int, *parts: bytes) -> bytes:
    content = b"".join(parts)
    size = len(content).to_bytes(1 if len(content) < 256 else 2)
    return bytes([tag, *([0x80 + len(size)] if len(content) > 127 else [])]) + size + content
