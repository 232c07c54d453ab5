"""Recognise credential files, and the values in variables and files that are secrets."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from seatrial.files.archives import is_archive, members_of

MAX_CREDENTIAL_BYTES = 64 << 10
"""A larger file is recognised by its name alone."""

SECRET_NAME = re.compile(
    r"KEY|TOKEN(?!S|IZER|_LIMIT)|SECRET|PASS(WORD|WD|PHRASE)|CREDENTIAL|PRIVATE|WEBHOOK|COOKIE|SIGNATURE"
    r"|AUTHORIZATION"
    r"|(^|_)(PASS|PWD?|CREDS?|PAT|AUTH|DSN|SALT|PIN|SK|JWT|BEARER)(_|$)",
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
_NAMED_FOR_ENV = re.compile(r"(?i)(?:^|[/._ -])(?:dot)?env(?:[._ -][^/]*)?\Z(?<!\.py)(?<!\.md)")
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
_NAMED_FOR_A_KEY = re.compile(
    r"(?i)(?:^|[/._ -])(?:(?:api|access|auth|secret|private|openai)?(?:key|token)"
    r"|secret|passw(?:or)?d|cred(?:ential)?|pat)s?(?:[_ -](?:prod|dev|test|live|old|new|\d+))?(?:\.[^/]*)?\Z"
)
_LONGEST_KEY_NOTE = 4 << 10
_RANDOM_RUN = r"(?<![A-Za-z\d])(?=[A-Za-z]*+\d++[A-Za-z]++\d)[A-Za-z\d]{12}"
_LONE_WORD = r"\s*(?=\S*\d)(?=\S*[A-Za-z])[^\s{\[]\S{7,}\s*"
_LONE_KEY = rb"\s*(?:sk-|gh[opsur]_|github_pat_|hf_|gsk_|xox[abp]-|AIza)[\w-]{20,}\s*"
AUTH_TOKEN = re.compile(
    r"(?:\b(?i:bearer)|\b(?i:authorization)\W{1,6}\w+|\A(?:Basic|Token)(?= \S+\Z))(?: +|%20)"
    r"((?![A-Za-z][a-z]{0,14}\b(?![.~+/=-]\w))[\w.~+/=-]{8,})"
)
"""The token of an Authorization header, with or without the header's name."""
_SETTING = re.compile(r"""([\w.-]+)["']?[ \t]*[=:][ \t]*["']?([^\s"',]+)""")
_PATH = re.compile(r"\A[~.]?/|\.(?:json|pem|key|p12|txt|ya?ml|sock)\Z")
_URL_PASSWORD = re.compile(r"://[^/\s:@]*:([^/\s]+)@")
_NOT_REAL = re.compile(r"(?i)example|sample|template|(?:^|/)(?:tests?|testdata|fixtures)/")
_PASSWORD_NAME = re.compile(r"(?i)(?:pass(?:word|wd|phrase)?|pwd?)\Z")
_CODE_OR_SETTINGS = re.compile(
    r"(?i)\.(?:py|[cm]?[jt]s|sh|rb|go|toml|ini|cfg|conf|properties|ya?ml)\Z|(?:config|settings)[^/]*\.json\Z"
)
# A bare `key` or `token` is more often a cache's or a page's, unless it ends the name of a constant.
_KEY_NAME = re.compile(
    r"(?i:(?:api|access|app|license|private|subscription)[_-]?key|secret|passw(?:or)?d"
    r"|(?:access|api|auth|bearer|bot|refresh)[_-]?token)|(?<!CACHE_)(?<!PUBLIC_)(?:KEY|TOKEN)\b|Bearer "
)
_LONG_VALUE = rb"((?=[A-Za-z_+/.-]{0,40}\d)[\w+/.-]{16,200}+=*+)"
_IN_CODE, _IN_SETTINGS = (
    re.compile(rb"""["'](?:Bearer )?""" + _LONG_VALUE),
    re.compile(rb"""[ "'=]""" + _LONG_VALUE),
)
_BEFORE_A_VALUE = re.compile(
    r"""([\w-]+)["']?\]?(?:: *str)?\s*(?:[=:]|,(?= ?["'])|\) or)\s*["']?\Z|(Bearer )\Z"""
)
_MOST_KEYS_IN_A_FILE = 20


def names_a_secret(name: str) -> bool:
    """Whether a variable or a header with this name holds a secret. Portkey is a proxy's name."""
    return bool(SECRET_NAME.search(name.lower().replace("portkey", "").replace("-", "_")))


def is_credential(name: str, size: int, read: Callable[[], bytes]) -> bool:
    """Return whether the file at `name`, a path in its project, holds credentials."""
    if _BY_PATH.search(name):
        return True
    if is_archive(name, size):
        return any(is_credential_member(*member) for member in members_of(name, read()))
    if size > MAX_CREDENTIAL_BYTES:
        return False
    if _SETTINGS.search(name):
        return bool(_LOGIN.search(read()))
    if _NAMED_FOR_ENV.search(name) and _sets_a_secret(read().decode(errors="replace")):
        return True
    if not _MAY_HOLD_KEYS.search(name):
        return False
    content = read()
    if size <= _LONGEST_KEY_NOTE and _is_key_note(name, content):
        return True
    return bool((b"PRIVATE KEY" in content and _KEY_FILE.match(content)) or _KEY_SETTING.search(content))


def is_credential_member(name: str, content: bytes) -> bool:
    """One file hides its whole archive, so a template or a library's test key does not count."""
    is_real = not (_NOT_REAL.search(name) or is_archive(name, 0))
    return is_real and is_credential(name, len(content), lambda: content)


def _sets_a_secret(text: str) -> bool:
    """Whether a line sets a variable to a real secret, as in a copy of `.env`. A template's blanks are none."""
    variables = dict(re.findall(r"""(?m)^(?:export )?(\w+)=["']?([^\s"']+)""", text))
    return any(re.search(_RANDOM_RUN, each) for each in secrets_among(variables))


def _is_key_note(name: str, content: bytes) -> bool:
    """Whether a file is one key, or is named like `api_key.txt` and holds one. A vocabulary's `tokens.txt` is not."""
    if re.fullmatch(_LONE_KEY, content):
        return True
    if not _NAMED_FOR_A_KEY.search(name) or re.search(r"(?i)answer|public|example|sample|\.csv\Z", name):
        return False
    text = content.decode(errors="replace")
    is_public = "-----BEGIN" in text or text.startswith(("ssh-", "#!"))
    return not is_public and bool(re.search(_RANDOM_RUN, text) or re.fullmatch(_LONE_WORD, text))


def secrets_among(variables: Mapping[str, str]) -> Iterator[str]:
    """Yield the passwords in URLs, the tokens in headers, and the values whose names say that they are secrets."""
    for name, value in variables.items():
        yield from AUTH_TOKEN.findall(value)
        yield from (inner.rstrip("}") for key, inner in _SETTING.findall(value) if _is_secret(key, inner))
        if passwords := _URL_PASSWORD.findall(value):
            yield from passwords
        elif _is_secret(name, value):
            yield value.strip()


def _is_secret(name: str, value: str) -> bool:
    names = SECRET_NAME if len(value) >= 8 else _PASSWORD_NAME  # A short `KEY_TYPE` is a setting.
    return bool(names.search(name)) and not _PATH.search(value)


def keys_in_code(name: str, content: bytes) -> Iterator[str]:
    """Yield the keys and passwords that are written out in a file of code or settings."""
    if len(content) <= MAX_CREDENTIAL_BYTES and _CODE_OR_SETTINGS.search(name):
        yield from islice(
            _written_keys(content, _IN_CODE if name.endswith((".py", "js", "ts")) else _IN_SETTINGS),
            _MOST_KEYS_IN_A_FILE,
        )


def _written_keys(content: bytes, values: re.Pattern[bytes]) -> Iterator[str]:
    if b"://" in content and b"@" in content:
        passwords = _URL_PASSWORD.findall(content.decode(errors="replace"))
        yield from (each for each in passwords if re.fullmatch(r"(?=.*\d)[^${}<>%]+", each))
    for found in values.finditer(content):
        if re.search(_RANDOM_RUN + r"|\A[\da-f]{8}(?:-[\da-f]{4}){3}-", value := found[1].decode()):
            before = content[max(found.start() - 80, 0) : found.start(1)].decode(errors="replace")
            if (name := _BEFORE_A_VALUE.search(before)) and _KEY_NAME.search(name[1] or name[2]):
                yield from () if _PATH.search(value) else [value]


def keys_in_files(files: Iterable[Path]) -> Iterator[str]:
    for path in files:
        with suppress(OSError):
            yield from keys_in_code(path.name, path.read_bytes())


def secrets_in(files: Iterable[Path]) -> Iterator[str]:
    """Yield the secrets in credential files, whatever their format."""
    for path in files:
        with suppress(OSError), path.open(errors="replace") as file:
            text = file.read(MAX_CREDENTIAL_BYTES)
            yield from _URL_PASSWORD.findall(text)
            yield from AUTH_TOKEN.findall(text)
            if len(text) <= _LONGEST_KEY_NOTE and _is_key_note(path.name, text.encode()):
                words = re.findall(r"[^\s\"',:=]+", text)
                yield from (each for each in words if len(words) == 1 or re.search(_RANDOM_RUN, each))
            yield from re.findall(r"\bpassword[ \t]+([^\s=:]\S*)", text)
            for name, value in _SETTING.findall(text):
                yield from secrets_among({name: value})
