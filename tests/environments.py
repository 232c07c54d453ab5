"""Virtual environments for tests, made with no package index."""

import site
import subprocess
import sys


def make_environment(folder, python=sys.executable, **modules):
    """Return the environment's folder of packages, which holds only `modules`, given as source code."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    for name, code in modules.items():
        (packages / f"{name}.py").write_text(code)
    return packages


def install_seatrial(folder):
    """Make an environment that has the packages of the one that runs the tests."""
    ours = site.getsitepackages()[0]
    (make_environment(folder) / "ours.pth").write_text(f"import site; site.addsitedir({ours!r})")
