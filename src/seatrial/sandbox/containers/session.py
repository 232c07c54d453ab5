"""The engine, temporary folder and label of one owner of containers, with the janitor that clears them away."""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from seatrial.sandbox.containers.engine import Engine


class EngineSession:
    """Whatever carries `label` is removed at `close`, or when the harness is killed."""

    def __init__(self) -> None:
        self.label = f"seatrial.run={os.urandom(8).hex()}"
        self.folder = tempfile.mkdtemp(prefix="seatrial-")
        try:
            self.engine = Engine(self.folder)
            janitor = [sys.executable, "-I", "-S", str(Path(__file__).with_name("janitor.py"))]
            self._janitor = subprocess.Popen(
                [*janitor, self.label, self.folder, *self.engine.command],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except BaseException:
            os.rmdir(self.folder)
            raise

    async def close(self) -> None:
        if self._janitor.returncode is None:
            await asyncio.to_thread(self._janitor.communicate, b"orderly")
        shutil.rmtree(self.folder, ignore_errors=True)
