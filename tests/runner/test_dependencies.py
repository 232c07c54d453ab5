"""Which changes to manifests and lock files count as a change of dependencies."""

import json
from pathlib import Path

import pytest

import seatrial
from seatrial.runner.git.dependencies import changed_dependencies
from tests.runner.test_baselines import codes, commit

PYPROJECT = """
[project]
name = "bot"
version = "OWN"
dependencies = ["Some_Lib >= LIB"]  # OWN
[dependency-groups]
dev = ["ruff==TOOL"]
[tool.ruff]
line-length = "OWN"
"""
UV_LOCK = """
[[package]]
name = "bot"
version = "OWN"
source = {editable = "."}
dependencies = [{name = "top"}]
[[package]]
name = "top"
version = "1"
dependencies = [{name = "some-lib"}]
[[package]]
name = "some-lib"
version = "LIB"
[[package]]
name = "ruff"
version = "TOOL"
"""
POETRY_LOCK = """
[[package]]
name = "top"
version = "1"
[package.dependencies]
Some_Lib = "*"
[[package]]
name = "some-lib"
version = "LIB"
[[package]]
name = "ruff"
version = "TOOL"
[metadata]
content-hash = "OWN"
"""
NPM_LOCK = {
    "": {"version": "OWN"},
    "node_modules/top": {"version": "1", "dependencies": {"some-lib": "*"}},
    "node_modules/top/node_modules/some-lib": {"version": "LIB"},
    "node_modules/eslint": {"version": "TOOL"},
}
NEEDS_TOP = {"pyproject.toml": '[project]\ndependencies = ["top"]'}
NODE_NEEDS_TOP = {"package.json": '{"dependencies": {"top": "1"}}'}
PROJECTS = [
    {
        "requirements.txt": "# OWN\nsome_lib==LIB \\\n  --hash=sha256:OWN\n",
        "requirements-dev.txt": "ruff==TOOL",
    },
    {"requirements/base.txt": "some-lib==LIB", "requirements/test.txt": "pytest==TOOL"},
    {"pyproject.toml": PYPROJECT},
    {"pyproject.toml": '[tool.poetry]\nversion = "OWN"\n[tool.poetry.dependencies]\nsome-lib = "^LIB"'},
    {"setup.py": 'setup(version="OWN", install_requires=["some-lib==LIB"])'},
    {"setup.cfg": "[metadata]\nversion = OWN\n[options]\ninstall_requires =\n  some-lib==LIB"},
    {"Pipfile": '[packages]\nsome-lib = "==LIB"\n[dev-packages]\nruff = "==TOOL"'},
    {"Pipfile.lock": '{"_meta": {"hash": "OWN"}, "default": {"some-lib": {"version": "==LIB"}}}'},
    {"environment.yml": "name: xOWN\ndependencies:\n- pip: [some-lib==LIB]"},
    {"pylock.toml": 'created-by = "OWN"\n[[packages]]\nname = "some-lib"\nversion = "LIB"'},
    {"uv.lock": UV_LOCK, **NEEDS_TOP},
    {"../uv.lock": UV_LOCK, "../other/requirements.txt": "flask==TOOL", **NEEDS_TOP},
    {"poetry.lock": POETRY_LOCK, **NEEDS_TOP},
    {
        "package.json": '{"version": "OWN", "dependencies": {"some-lib": "LIB"}, "devDependencies": {"x": "TOOL"}}'
    },
    {"../package-lock.json": json.dumps({"packages": NPM_LOCK}), **NODE_NEEDS_TOP},
    {"package-lock.json": '{"version": "OWN", "dependencies": {"some-lib": {"version": "LIB"}}}'},
    {
        "pnpm-lock.yaml": "snapshots:\n  top@1: {dependencies: {some-lib: x}}\n  some-lib@LIB: {}\n  '@a/b@TOOL': {}",
        **NODE_NEEDS_TOP,
    },
    {
        "yarn.lock": '# OWN\ntop@^1:\n  version "1"\n  dependencies:\n    some-lib "*"\n\n'
        'some-lib@*:\n  version "LIB"\n\n"@a/b@*":\n  version "TOOL"\n',
        **NODE_NEEDS_TOP,
    },
    {
        "yarn.lock": '"top@npm:1":\n  version: 1\n  dependencies:\n    some-lib: "npm:*"\n\n'
        '"some-lib@npm:*":\n  version: LIB\n\n"bot@workspace:.":\n  version: OWN\n',
        **NODE_NEEDS_TOP,
    },
]


def changes(tmp_path, files, *bumped, languages=("python", "node")):
    for side, newer in (("then", ()), ("now", bumped)):
        for name, text in files.items():
            for word in ("LIB", "OWN", "TOOL"):
                text = text.replace(word, "2.0" if word in newer else "1.0")
            (path := (tmp_path / side / "bot" / name).resolve()).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
    return changed_dependencies(tmp_path / "then", tmp_path / "now", [Path("bot/src")], languages)


@pytest.mark.parametrize("files", PROJECTS, ids=lambda files: next(iter(files)))
def test_only_a_library_that_the_agent_uses_counts(tmp_path, files):
    assert changes(tmp_path, files, "OWN", "TOOL") == ()
    [change] = changes(tmp_path, files, "LIB")
    assert change.startswith("some-lib in ") and change.endswith(next(iter(files)).removeprefix("../"))


def test_another_language_does_not_count(tmp_path):
    files = {"package.json": '{"dependencies": {"react": "LIB"}}'}
    assert changes(tmp_path, files, "LIB", languages=["python"]) == ()


@pytest.mark.parametrize("name", ["pyproject.toml", "package.json", "uv.lock", "setup.py", "pnpm-lock.yaml"])
def test_any_change_to_a_file_that_cannot_be_read_counts(tmp_path, name):
    assert changes(tmp_path, {name: "[[ OWN"}) == ()
    assert changes(tmp_path, {name: "[[ OWN"}, "OWN") == (f"its content in bot/{name}",)


def test_a_commit_with_other_dependencies_needs_review(project, suite):
    path = suite()
    project.write("requirements.txt", "somelib==1.0")
    project.write("web/requirements.txt", "flask==1.0")
    commit(project)
    project.write("requirements.txt", "somelib==1.0  # Answers.")
    project.write("web/requirements.txt", "flask==2.0")
    assert codes(seatrial.run(path, baseline_ref="HEAD")) == ("ship", set())
    project.write("requirements.txt", "somelib==2.0")
    assert codes(seatrial.run(path, baseline_ref="HEAD")) == ("review", {"dependencies_changed"})
