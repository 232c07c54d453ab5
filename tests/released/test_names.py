"""Every name that the release documents is still there, and its migration is unchanged."""

import ast
import hashlib
import importlib
import json
from pathlib import Path

import pytest

import seatrial
from tests.released.helper import FILES, commands, http_api, lost, serving

NAMES = json.loads((FILES / "names.json").read_text())

# Two classes of one name made the release publish these under their module paths.
RENAMED_SCHEMAS = {
    "seatrial.cluster.standing.Standing": "QueuedRunStatus",
    "seatrial.core.calibration.Standing": "JudgeCalibration",
    "seatrial.core.comparison.CaseChange": "CaseChange",
    "seatrial.server.routes.cases.CaseChange": "CaseEdit",
}


@pytest.mark.parametrize("path", NAMES["python"])
def test_documented_names_import(path):
    module = importlib.import_module(path)
    for name, attributes in NAMES["python"][path].items():
        value = getattr(module, name)
        assert [each for each in attributes if not hasattr(value, each)] == [], name


def test_commands_and_options_stay():
    assert lost(NAMES["commands"], commands()) == []


def test_routes_and_schemas_stay_and_no_schema_name_holds_a_module_path(project):
    with serving(project.command("serve"), cwd=project.folder) as http:
        today = http_api(http.get("/openapi.json").json())
    released = {part: NAMES[part] for part in today}
    released["schemas"] = {RENAMED_SCHEMAS.get(name, name): each for name, each in NAMES["schemas"].items()}
    assert lost(released, today) == []
    # A name with a module path would change whenever its class moved.
    assert [name for name in today["schemas"] if "seatrial" in name] == []


def test_the_first_migration_is_frozen():
    """Stores that ran it will never run it again, so a change of schema needs a new migration."""
    [file] = Path(seatrial.__file__).parent.rglob("0001_*.py")
    source = file.read_bytes()
    assert (
        hashlib.sha256(source).hexdigest()
        == "2de7dd2e2724fa8a447efb0914d228a14ed2795623752af3bb634959888a8a34"
    )

    # What it does cannot change through an import either.
    nodes = list(ast.walk(ast.parse(source)))
    imported = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert imported == {"typing", "sqlalchemy", "alembic"}
