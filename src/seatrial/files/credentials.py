"""Recognise credential files, and the values in variables and files that are secrets."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

MAX_CREDENTIAL_BYTES = 64 << 10
"""A larger file is recognised by its name alone."""

SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!S|IZER|_LIMIT)|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|PRIVATE|WEBHOOK|COOKIE|SIGNATURE"
    r"|(^|_)(PASS|PWD?|PAT|AUTH|DSN|SALT|PIN|SK|JWT|BEARER)(_|$)",
    re.IGNORECASE,
)

_BY_PATH = re.compile(
    r"""(?ix) (?:^|/) (?:
        \.env[^/]* | [^/]*\.env
      | \.(?:git-credentials|netrc|pypirc|pgpass|my\.cnf|htpasswd|s3cfg|boto|dockercfg|vault-token|dev\.vars)
      | _netrc | kubeconfig | id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)?
      | \.?(?:credentials|secrets?)\.(?:json|ya?ml|toml|ini|cfg|tfrc\.json) | \.secrets?
      | [^/]*\.(?:p12|pfx|jks|keystore|ppk|kdbx|tfstate|tfstate\.backup)
      | \.(?:ssh|aws|azure|gnupg|kube|secrets)/.+ | \.config/(?:gcloud|gh)/.+ | \.docker/config\.json
      | \.(?:cargo|gem)/credentials | \.?huggingface/token
    ) \Z"""
)
# These often hold only settings, which an agent may need.
_SETTINGS = re.compile(r"(?i)(?:^|/)(?:\.npmrc|\.yarnrc[^/]*|pip\.(?:conf|ini)|nuget\.config|auth\.toml)\Z")
_LOGIN = re.compile(rb"(?i)(?:_auth|token|password)\w*\W{1,12}(?<![${])\w|://[^/\s:]+:[^/\s$]+@")
_KEY_FILE = re.compile(
    rb"(?m)\A(?:.*\n){0,120}?-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----\r?\n[\w+/\r\n:, -]{40}"
)
_KEY_SETTING = re.compile(
    rb'"(?:private_key|client_secret|refresh_token)"\s*:\s*"[^"]{16}'
    rb"|aws_secret_access_key\s*=\s*[\w+/]{16}|client-key-data:\s*\w{16}"
    rb"|\A\W*(?:User name,)?Access key ID,Secret access key"
)
_MAY_HOLD_KEYS = re.compile(
    r"(?i)(?:^|/)\.?[^/.]+\Z|\.(?:json|pem|key|p8|asc|txt|csv|ini|cfg|conf|ya?ml|bak)\Z"
)
_SETTING = re.compile(r"""([\w.-]+)["']?[ \t]*[=:][ \t]*["']?([^\s"',]+)""")
_PATH = re.compile(r"\A[~.]?/|\.(?:json|pem|key|p12|txt|ya?ml|sock)\Z")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")


def is_credential(name: str, size: int, read: Callable[[], bytes]) -> bool:
    """Return whether the file at `name`, a path in its project, holds credentials."""
    if _BY_PATH.search(name):
        return True
    if size > MAX_CREDENTIAL_BYTES:
        return False
    if _SETTINGS.search(name):
        return bool(_LOGIN.search(read()))
    if not _MAY_HOLD_KEYS.search(name):
        return False
    content = read()
    return bool((b"PRIVATE KEY" in content and _KEY_FILE.match(content)) or _KEY_SETTING.search(content))


def secrets_among(variables: Mapping[str, str]) -> Iterator[str]:
    """Yield the passwords in URLs, and the values whose names say that they are secrets."""
    for name, value in variables.items():
        if passwords := _URL_PASSWORD.findall(value):
            yield from passwords
        elif SECRET_NAME.search(name) and not _PATH.search(value):
            yield value.strip()


def secrets_in(files: Iterable[Path]) -> Iterator[str]:
    """Yield the secrets in credential files, whatever their format."""
    for path in files:
        with suppress(OSError), path.open(errors="replace") as file:
            text = file.read(MAX_CREDENTIAL_BYTES)
            yield from _URL_PASSWORD.findall(text)
            yield from re.findall(r"\bpassword[ \t]+([^\s=:]\S*)", text)
            for name, value in _SETTING.findall(text):
                yield from secrets_among({name: value})
