"""Create the built-in providers, and those that a suite names by import path."""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.providers import ProviderSettings
from seatrial.files.code import load_object
from seatrial.providers.api import WireFormat
from seatrial.providers.base import ProviderApi
from seatrial.providers.builtin import builtin_names


def builtin_provider(name: str, environ: Mapping[str, str]) -> ProviderApi:
    api: ProviderApi = import_module(f"seatrial.providers.builtin.{name}").API(name, environ)
    return api


def load_providers(
    settings: Mapping[str, ProviderSettings], environ: Mapping[str, str], folder: Path
) -> dict[str, ProviderApi]:
    """Return every provider by name. Raises `InputError` for a class that is missing or incomplete."""
    apis = {name: builtin_provider(name, environ) for name in builtin_names()}
    for name, each in settings.items():
        if each.api:
            try:
                apis[name] = _third_party(name, each.api, environ, folder, apis)
            except InputError as error:
                raise InputError(f"providers.{name}.api: {error}") from error
    return apis


def _third_party(
    name: str, reference: str, environ: Mapping[str, str], folder: Path, others: Mapping[str, ProviderApi]
) -> ProviderApi:
    found = load_object(reference, folder)
    if not (isinstance(found, type) and issubclass(found, ProviderApi)):
        raise InputError(f"{reference} must be a subclass of seatrial.provider_api.ProviderApi.")
    if missing := list(_missing_parts(found)):
        raise InputError(f"{reference} is incomplete. Give it {'; '.join(missing)}.")
    try:
        api = found(name, environ)
    except Exception as error:
        raise InputError(f"Could not create {reference}: {type(error).__name__}: {error}") from error
    for other in others.values():
        if shared := _variables(api) & _variables(other):
            raise InputError(
                f"{reference} uses {min(shared)}, as {other.name} does. Give it its own variable."
            )
    return api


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
