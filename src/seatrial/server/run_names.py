"""Let a run's label hold slashes in an address, as a branch's name does."""

import re
from collections.abc import Iterable
from urllib.parse import quote, unquote

from starlette.types import ASGIApp, Receive, Scope, Send

_NAMES_A_RUN = re.compile(r"(/runs/|/api/runs/|/api/queue/)(.+)", re.DOTALL)


class RunNames:
    """Routes see a path decoded, where `a%2Fb` is two segments. This makes the run's name one again."""

    def __init__(self, app: ASGIApp, paths: Iterable[str]) -> None:
        self._app = app
        self._pages = {page for path in paths for page in re.findall(r"\{run\}/([^/]+)", path)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if found := _NAMES_A_RUN.fullmatch(scope.get("raw_path", b"").decode(errors="replace")):
            first, *rest = found[2].split("/")
            more = next((at for at, each in enumerate(rest) if not each or each in self._pages), len(rest))
            name = unquote("/".join([first, *rest[:more]]))
            if "/" in name:
                path = "/".join([found[1] + quote(name, safe=""), *map(unquote, rest[more:])])
                scope = {**scope, "path": path, "run_name": name}
        await self._app(scope, receive, send)
