"""Create the built-in providers, the well-known hosts, and those that a suite lists."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from importlib import import_module
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.providers import HOST_APIS, ProviderSettings
from seatrial.files.code import load_object
from seatrial.providers.api import WireFormat
from seatrial.providers.base import ProviderApi
from seatrial.providers.builtin import provider_names
from seatrial.providers.builtin.openai import Compatible
from seatrial.providers.hosts import create, known_host, named_host
from seatrial.providers.known_hosts import KNOWN_HOSTS

ALWAYS_BUILT_IN = ("anthropic", "openai")
"""A suite's own provider displaces any other built-in one whose name or variables it takes."""


def builtin_provider(name: str, environ: Mapping[str, str]) -> ProviderApi:
    return _builtin(name)(name, environ)


def load_providers(
    settings: Mapping[str, ProviderSettings], environ: Mapping[str, str], folder: Path
) -> dict[str, ProviderApi]:
    """Return every provider by name, those in use first. Raises `InputError` for a class that cannot be used."""
    apis = {
        name: create(_builtin(name), name, each, environ)
        for name in provider_names(())
        if not (each := settings.get(name, ProviderSettings())).api
    }
    for name, each in settings.items():
        if each.api:
            try:
                api = _declared(name, each, environ, folder)
                for other in _rivals(api, each, apis.values()):
                    if other.name in settings or other.name in ALWAYS_BUILT_IN:
                        shared = min(_variables(api) & _variables(other))
                        raise InputError(
                            f"{each.api} uses {shared}, as {other.name} does. Give it its own variable."
                        )
                    del apis[other.name]
            except InputError as error:
                raise InputError(f"providers.{name}.api: {error}") from error
            apis[name] = api
        if name in apis:
            apis[name].in_use = True
    # Of two providers that claim one host, the first gets its requests.
    return dict(sorted(apis.items(), key=lambda item: not item[1].in_use))


def provider_class(name: str, settings: ProviderSettings) -> type[ProviderApi] | None:
    """Return a provider's class, unless it is the user's own code."""
    if not settings.api or (settings.api == "openai" and name in KNOWN_HOSTS):
        return _builtin(name)
    if settings.api in HOST_APIS:
        return named_host(name, Compatible if settings.api == "openai" else _builtin(settings.api))
    return None


@cache
def _builtin(name: str) -> type[ProviderApi]:
    return (
        known_host(name) if name in KNOWN_HOSTS else import_module(f"seatrial.providers.builtin.{name}").API
    )


def _declared(name: str, settings: ProviderSettings, environ: Mapping[str, str], folder: Path) -> ProviderApi:
    if kind := provider_class(name, settings):
        return create(kind, name, settings, environ)
    reference = settings.api or ""
    found = load_object(reference, folder)
    if not (isinstance(found, type) and issubclass(found, ProviderApi)):
        raise InputError(f"{reference} must be a subclass of seatrial.provider_api.ProviderApi.")
    if missing := list(_missing_parts(found)):
        raise InputError(f"{reference} is incomplete. Give it {'; '.join(missing)}.")
    try:
        return create(found, name, settings, environ)
    except Exception as error:
        raise InputError(f"Could not create {reference}: {type(error).__name__}: {error}") from error


def _rivals(api: ProviderApi, settings: ProviderSettings, others: Iterable[ProviderApi]) -> list[ProviderApi]:
    """Return the providers with which `api` cannot share the agent's variables. A `key` is shared on purpose."""
    own = _variables(api) - ({api.key_variable} if settings.key else set())
    return [other for other in others if own & _variables(other)]


def _missing_parts(api: type[ProviderApi]) -> Iterator[str]:
    variables, routes = getattr(api, "base_url_variables", None), getattr(api, "routes", None)
    if not (isinstance(variables, list | tuple) and variables and all(map(_is_variable, variables))):
        yield "`base_url_variables`, a list such as ['ACME_BASE_URL']"
    if not _is_variable(getattr(api, "key_variable", None)):
        yield "`key_variable`, a name such as 'ACME_API_KEY'"
    if not (isinstance(routes, Mapping) and routes and all(_is_route(*each) for each in routes.items())):
        yield "`routes`, with a WireFormat instance for each 'POST /path' or 'GET /path'"
    else:
        unread = {type(each).__name__ for each in routes.values() if type(each).read is WireFormat.read}
        yield from (f"a `read` method in {name}" for name in sorted(unread))
    yield from (f"a `{method}` method" for method in sorted(api.__abstractmethods__))


def _is_variable(name: object) -> bool:
    return isinstance(name, str) and name.isidentifier()


def _is_route(route: object, wire_format: object) -> bool:
    return str(route).startswith(("POST /", "GET /")) and isinstance(wire_format, WireFormat)


def _variables(api: ProviderApi) -> set[str]:
    return {*api.base_url_variables, api.key_variable}
