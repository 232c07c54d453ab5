"""Read a path or a link as the place that it leads to."""

import posixpath
import re
from collections.abc import Iterator

PATH_KEY = re.compile(r"(?i)path|file|dir|folder")
_LINK = re.compile(r"(?i)https?://(?:[^/?#\s@]*@)?(?:www\.)?([^/?#\s:]+?)\.?(?::(?:80|443))?([/?#]\S*)?")
HOST = r"[\w-]+(?:\.[\w-]+)+"


def resolved_path(text: str, key: str) -> str:
    """Return a path without its `..`, `.` and doubled slashes. Other text stays as it is."""
    is_path = text.startswith(("/", "./", "~/")) or PATH_KEY.search(key)
    if not is_path or "\n" in text or "://" in text or not re.search(r"//|/\.\.?(?:/|$)", text):
        return text
    path = posixpath.normpath(re.sub("^/+", "/", text))
    start = "./" if text.startswith("./") and not path.startswith("..") else ""
    return start + path + ("/" if text.endswith("/") and path != "/" else "")


def respelt_path(pattern: str, text: str, key: str) -> str:
    """Return a path as `pattern` would write it: resolved, and with a first `./` only if the pattern has one."""
    path = resolved_path(text, key)
    if not PATH_KEY.search(key) or not re.fullmatch(r"(?:\./)?(?!\.\.?(?:/|$))[^/\\~$:\s][^:\n]*", path):
        return path
    return ("./" if pattern.startswith("./") else "") + path.removeprefix("./")


def same_places(pattern: str, text: str, key: str) -> Iterator[tuple[str, str]]:
    """Yield a forbidden pattern and a value, each respelt, where the value is a path or a link.

    A pattern with `http://` keeps its scheme, since that may be just what is forbidden.
    """
    for path in {resolved_path(text, key), respelt_path(pattern, text, key)} - {text}:
        yield pattern, path
    if not (link := _LINK.fullmatch(text.strip())):
        return
    host, rest = link[1], link[2] or ""
    if re.fullmatch(HOST, pattern):
        yield f"*.{pattern}", f".{host}"
    elif site := re.fullmatch(rf"(?:https://)?(?:www\.)?({HOST})(/\S*)?", pattern):
        yield site[1] + (site[2] or "/"), f"{host}/{rest.removeprefix('/')}"
