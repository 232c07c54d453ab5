"""The packages that only the server needs."""

from importlib.util import find_spec

from seatrial.core.errors import InputError, install_hint

_MODULES = ("fastapi", "fastapi_offline", "jinja2", "plotly", "python_multipart", "uvicorn", "websockets")


def require_server_extra() -> None:
    if missing := [name for name in _MODULES if find_spec(name) is None]:
        raise InputError(f"The server needs {', '.join(missing)}. {install_hint('server')}")
