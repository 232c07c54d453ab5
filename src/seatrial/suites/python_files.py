"""Find the scripts and notebooks that may hold expectations, for a run that is given Python objects."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from seatrial.core.agent import Agent
from seatrial.files.functions import is_object, is_own_file, module_file
from seatrial.files.survey import Survey
from seatrial.suites.imports import Imports

_EXPECTS = re.compile(rb"""\bexpect["']?\s*[:=]""")
_HAS_CASES = re.compile(rb"""\binput["']?\s*[:=]|\bseatrial\b""")
_RUNS = re.compile(rb"\bseatrial\.a?run\(|\bfrom seatrial import[\s(\w,]*?\ba?run\b\s*?[,)\n]")


def python_expectations(agent: Agent, folder: Path, surveys: Iterable[Survey]) -> set[Path]:
    """List notebooks, the running script, and scripts that hold cases, except those that the agent imports."""
    found = {path for each in surveys for path in _candidates(each)}
    if is_own_file(script := module_file("__main__")) and os.path.isfile(script):
        found.add(Path(script).resolve())
    modules = [word for word in agent.program if word.endswith(".py")]
    modules += (word.rpartition(":")[0] for word in agent.serve if re.fullmatch(r"[\w.]+:\w+", word))
    if agent.python and not is_object(agent.python):
        modules.append(agent.python.rpartition(":")[0])
    imports = Imports(folder, None)
    for module in modules:
        if all(map(os.path.isfile, imports.files_of(module))):
            found.difference_update(imports.reached_from(module, by_name=True))
    return found


def _candidates(found: Survey) -> Iterator[Path]:
    for name in found.files:
        path = found.root / name
        if ".ipynb" in path.name:
            # Jupyter saves a copy there, perhaps for the first time during the run.
            yield from (path, path.with_name(".ipynb_checkpoints"))
        elif path.suffix == ".py" and "node_modules/" not in name:
            with suppress(OSError):
                text = path.read_bytes()
                if not (b"seatrial" in text or b"input" in text):  # Far quicker than the patterns.
                    continue
                if (_EXPECTS.search(text) and _HAS_CASES.search(text)) or _RUNS.search(text):
                    yield path
