"""Keep a run's temporary folder, which holds the private files of its trials."""

import asyncio
import os
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.private import PrivateFolders

# It waits for its input to close, as it does however the harness ends. A trial may still be writing then.
_JANITOR = 'read _; for _ in 1 2 3 4 5; do chmod -R u+rwX "$0"; rm -rf "$0" && exit; sleep 1; done'


class PrivateRoot:
    """Makes the folder when it is first needed. It is removed at `close`, or when this process dies."""

    def __init__(self) -> None:
        self._janitor: subprocess.Popen[bytes] | None = None

    @cached_property
    def path(self) -> Path:
        path = Path(tempfile.mkdtemp(prefix="seatrial-private-")).resolve()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, path],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", "")])},
            start_new_session=True,
        )
        (path / "bases").mkdir()
        return path

    def added_to(
        self, config: SandboxConfig, name: str, links: dict[str, str] | None = None
    ) -> SandboxConfig:
        """Give each slot a private folder. A process that outlived its trial could use the next one's files."""
        folders = config.private or PrivateFolders(Path(tempfile.mkdtemp(dir=self.path)), self.path / "bases")
        folders = replace(folders, names=(*folders.names, name), links=folders.links | (links or {}))
        hidden = tuple(dict.fromkeys((*config.hidden, self.path)))
        return replace(config, private=folders, hidden=hidden, reuse=False)

    async def close(self) -> None:
        if janitor := self._janitor:
            self._janitor = None
            await asyncio.to_thread(janitor.communicate)
