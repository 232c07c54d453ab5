import asyncio
import os

import pytest

from seatrial.core.agent import Agent
from seatrial.core.ports import TaskInput
from seatrial.runner.trial.private import PrivateRoot
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.create import create_sandbox
from seatrial.sandbox.workspace.folder import Folder


@pytest.mark.parametrize("kind", ["namespace", "landlock", "process"])
def test_each_slot_has_folders_of_its_own(kind, tmp_path):
    (tmp_path / "shop.db").write_text("real")

    async def main():
        root = PrivateRoot()
        config = SandboxConfig(
            agent=Agent(command=("sh",)), folder=tmp_path, project=tmp_path, kind=kind, runs_commands=True
        )
        config = root.added_to(config, "database", {str(tmp_path / "shop.db"): "database/shop.db"})
        sandbox = create_sandbox(root.added_to(config, "workspace"))
        await sandbox.start()
        first, second = await sandbox.open_slot(), await sandbox.open_slot()

        async def run(slot, script, workspace=False):
            return await slot.run(TaskInput("", command=("sh", "-c", script), workspace=workspace))

        try:
            assert first.overlays == (kind == "namespace")
            (first.private / "database/shop.db").write_text("private")
            done = await run(first, "cat $SEATRIAL_PRIVATE/database/shop.db; echo made > note; exit 3", True)
            assert (done.exit_code, done.log) == (3, "private")
            assert (first.private / "workspace/note").read_text() == "made\n"
            assert (await run(second, "ls", True)).log == ""
            assert (await run(first, "cat shop.db")).log == ("private" if kind == "namespace" else "real")
            if kind != "process":
                name = first.private.name
                places = f"{first.private}/workspace/note /run/seatrial-slots/slots/{name}/workspace/note"
                assert "made" not in (await run(second, f"chmod 777 /run/seatrial-slots; cat {places}")).log
            missing = await first.run(TaskInput("", command=("no-such-program",)))
            assert missing.ending == "platform" and "could not be started" in missing.detail
        finally:
            await sandbox.close()
            await root.close()
        assert not root.path.exists()

    asyncio.run(main())


def test_a_folder_never_follows_links(tmp_path):
    outside, inside = tmp_path / "outside", tmp_path / "inside"
    outside.mkdir(), inside.mkdir()
    (outside / "kept").write_text("kept")
    (tmp_path / "new").write_text("new")
    for name, target in {"folder": outside, "other": outside, "file": outside / "kept"}.items():
        (inside / name).symlink_to(target)
    os.mkfifo(inside / "pipe")
    folder = Folder(inside)
    assert folder.status("folder/kept") is None
    for name in ("file", "folder/kept", "pipe"):
        with pytest.raises(OSError):
            folder.open(name)
    folder.remove("folder/kept")
    folder.put("file", tmp_path / "new")
    folder.put("folder/kept", tmp_path / "new")
    assert (inside / "file").read_text() == (inside / "folder/kept").read_text() == "new"
    deep = os.open(inside, os.O_RDONLY)
    for _ in range(1500):
        os.mkdir("deep", dir_fd=deep)
        above, deep = deep, os.open("deep", os.O_RDONLY, dir_fd=deep)
        os.fchmod(above, 0)
        os.close(above)
    os.close(deep)
    folder.empty()
    assert not os.listdir(inside)
    assert (outside / "kept").read_text() == "kept"
