"""Describe the running Python. Another Python runs this file as a script, so it must suit old versions too."""

import os
import site
import sys


def facts() -> "dict[str, object]":
    """Return the fields of an `Interpreter`."""
    libraries = site.getsitepackages() + ([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])
    finders = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
    mapped = [path for finder in finders for path in getattr(finder, "MAPPING", {}).values()]
    return {
        "executable": sys.executable,
        "version": sys.version,
        "release": list(sys.version_info[:2]),
        "abi": f"{sys.implementation.cache_tag}{sys.abiflags}",
        "prefixes": [sys.prefix, sys.base_prefix],
        "libraries": sorted({os.path.realpath(each) for each in libraries if os.path.isdir(each)}),
        "hooked": [path if os.path.isdir(path) else f"{path}.py" for path in mapped],
    }


if __name__ == "__main__":
    import json

    print(f"\n{json.dumps(facts())}")
