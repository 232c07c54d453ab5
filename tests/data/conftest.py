import shutil
from pathlib import Path

import pytest

from seatrial.authoring.snapshots.capture import capture
from seatrial.world.data.snapshot import write_snapshot
from tests.data.shop import MOMENT, LiveShop


@pytest.fixture
def snapshot_file(tmp_path):
    write_snapshot(tmp_path / "shop.json", capture(LiveShop(shop=1, now=MOMENT)))
    return tmp_path / "shop.json"


@pytest.fixture
def shop(project, snapshot_file):
    """A project that holds shop.py and shop.json."""
    shutil.copy(Path(__file__).with_name("shop.py"), project.folder)
    return project
