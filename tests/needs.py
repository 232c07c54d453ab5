"""Skip a test, saying what to install, when the machine lacks something that it needs.

Mark a test with `@pytest.mark.needs("node")`, or call `need("node")` in a fixture or helper.
A name is a program on the PATH, a kind of sandbox, "fastembed" (with its model) or "public data".
"""

import functools
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PUBLIC_DATA = Path(os.environ.get("SEATRIAL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
SANDBOXES = ("namespace", "landlock", "container")

# Tests change the environment, so the probes use the one that pytest started with.
_ENVIRONMENT = os.environ | {"SEATRIAL_CONTAINER_ENGINE": "podman"}
_SYSTEM_PACKAGES = {"/bin/ps": "procps", "ldd": "libc-bin", "node": "nodejs", "unshare": "util-linux"}
_CONDA_PACKAGES = {
    "actionlint": "actionlint",
    "minio": "minio-server",
    "pg_ctl": "postgresql pgvector",
    "redis-server": "redis-server",
}


def need(*names):
    __tracebackhide__ = True
    for name in names:
        if fix := _fix_for(name):
            pytest.skip(f"needs {name}: {fix}")


@functools.cache
def _fix_for(name):
    """Return how to get `name`, or None if it is there."""
    if name in SANDBOXES:
        return _sandbox_fixes()[name]
    if name == "fastembed":
        return _fastembed_fix()
    if name == "public data":
        return None if PUBLIC_DATA.is_dir() else "set SEATRIAL_TEST_DATA to the folder of the data sets"
    if shutil.which(name, path=_ENVIRONMENT.get("PATH")):
        return None
    if name in _CONDA_PACKAGES:
        return f"micromamba create -p FOLDER -c conda-forge {_CONDA_PACKAGES[name]}; put FOLDER/bin on PATH"
    return f"apt-get install {_SYSTEM_PACKAGES.get(name, Path(name).name)}, or your system's equivalent"


@functools.cache
def _sandbox_fixes():
    """`doctor` gives a fix only where the host is the cause, so a sandbox that we broke is still tested."""
    command = [sys.executable, "-m", "seatrial", "doctor", "--json"]
    report = json.loads(subprocess.run(command, env=_ENVIRONMENT, stdout=subprocess.PIPE).stdout)
    return {each["kind"]: each["fix"] and f"{each['fix']} ({each['detail']})" for each in report["sandboxes"]}


def _fastembed_fix():
    from seatrial.core.errors import PlatformError
    from seatrial.scoring.embedding import _DEFAULT_MODEL, _load

    if not importlib.util.find_spec("fastembed"):
        return "install the `embeddings` extra, on Python 3.14 or older (onnxruntime has no newer build)"
    try:
        _load(_DEFAULT_MODEL)
    except PlatformError as error:
        return str(error)
    return None
