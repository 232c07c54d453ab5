"""The packages that only a team's workers and server need."""

from importlib.util import find_spec

from seatrial.core.errors import InputError, install_hint

_MODULES = ("croniter", "procrastinate", "prometheus_client", "psycopg", "redis")


def missing_packages() -> list[str]:
    return [name for name in _MODULES if find_spec(name) is None]


def require_team_extra() -> None:
    if missing := missing_packages():
        raise InputError(f"Workers need {', '.join(missing)}. {install_hint('team')}")
