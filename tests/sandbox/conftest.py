import os
import re
import subprocess
import sys
import tarfile
from contextlib import contextmanager

import pytest

from tests.needs import need
from tests.sandbox.helper import AGENT

LIST_MODULES = "import agent, sys; print(*{getattr(m, '__file__', None) or '' for m in sys.modules.values()})"


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@contextmanager
def imported_image(archive, with_shell, further=(), imports=()):
    """No registry is needed: the image holds the test agent and as much of this Python as it uses."""
    need("podman", "ldd", "container")
    python = os.path.realpath(sys.executable)
    script = "".join(f"import {each}; " for each in imports) + LIST_MODULES
    modules = output_of(
        python, "-S", "-B", "-X", "frozen_modules=off", "-c", script, cwd=AGENT.parent
    ).split()
    programs = [
        python,
        *further,
        *(["/bin/sh"] if with_shell else []),
        *(each for each in modules if each.endswith(".so")),
    ]
    libraries = re.findall(r"(/\S+) \(0x", output_of("ldd", *programs))
    compiled = [
        os.path.join(folder, "__pycache__", f"{name[:-3]}.{sys.implementation.cache_tag}.pyc")
        for folder, name in map(os.path.split, modules)
    ]
    with tarfile.open(archive, "w", dereference=True) as tar:
        for path in filter(os.path.exists, {*programs, *modules, *libraries, *compiled}):
            tar.add(path)
        tar.add(AGENT, "agent.py")
    name = f"localhost/seatrial-test:{os.urandom(4).hex()}"
    command = f'CMD ["{python}", "-S", "-X", "utf8", "/agent.py"]'
    output_of("podman", "import", "--quiet", "--change", command, archive, name)
    try:
        yield name
    finally:
        output_of("podman", "rmi", "--force", name)


@contextmanager
def built_image(folder, dockerfile):
    (folder / "Dockerfile").write_text(dockerfile)
    limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
    name = output_of("podman", "build", "-q", "--layers=false", "--network=none", *limits, folder).split()[-1]
    try:
        yield name
    finally:
        output_of("podman", "rmi", name)


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    with imported_image(tmp_path_factory.mktemp("image") / "image.tar", with_shell=True) as name:
        yield name


@pytest.fixture
def image_without_shell(tmp_path):
    with imported_image(tmp_path / "image.tar", with_shell=False) as name:
        yield name


@pytest.fixture(autouse=True)
def only_podman(own_settings, monkeypatch):
    monkeypatch.setenv("SEATRIAL_CONTAINER_ENGINE", "podman")
