"""Make the suite's replacements in a Python that the agent started, such as an MCP server.

Python imports this module as it starts. If the replacements cannot be made, none is confirmed to the gateway.
"""

import json
import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

_HERE = os.path.dirname(__file__)


def _run_the_one_that_this_hides() -> None:
    spec = PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != _HERE])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


def _replace() -> None:
    settings = json.loads(os.environ["SEATRIAL_REPLACED"])
    files = {reference.rpartition(":")[0] for reference in settings["python"].values()}
    if os.path.realpath(sys.argv[0]) in files:
        # Python compiles its script without the import system, so run the script from this file.
        options = sys.orig_argv[1 : -len(sys.argv)]
        os.execv(sys.executable, [sys.executable, *options, __file__, *sys.argv])
    sys.path.insert(0, settings["home"])
    __import__("seatrial")
    del sys.path[0]
    sys.path += filter(None, [settings["support"]])
    from seatrial.sandbox.guest.replacing.replacer import replace_in_child

    replace_in_child(settings)


if __name__ == "__main__":
    from seatrial.sandbox.guest.modules import run_script

    del sys.argv[0], sys.path[0]
    run_script(os.path.abspath(sys.argv[0]))
else:
    _run_the_one_that_this_hides()
    if "SEATRIAL_REPLACED" in os.environ and sys.hexversion >= 0x030B0000:
        _replace()
