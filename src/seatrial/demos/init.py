"""Write the starter project for `seatrial init`."""

from pathlib import Path

import msgspec

from seatrial.core.errors import InputError
from seatrial.suites.schema import suite_schema


def write_starter(folder: Path) -> list[Path]:
    """Write the starter files, or none if any exists. Returns their paths, the suite first."""
    starter = Path(__file__).parent / "starter"
    files = {folder / name: (starter / name).read_bytes() for name in ("suite.yaml", "agent.py")}
    files[folder / "suite.schema.json"] = msgspec.json.format(msgspec.json.encode(suite_schema()))
    for path in files:
        if path.exists():
            raise InputError(
                f"{path} exists already, so nothing was written. Name another folder: seatrial init evals"
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for path, content in files.items():
            path.write_bytes(content)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Name another folder.") from None
    return list(files)
