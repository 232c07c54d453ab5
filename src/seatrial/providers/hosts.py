"""Give a provider's class the address, key and headers of a named host."""

from collections.abc import Mapping
from dataclasses import replace
from string import Template
from typing import Any
from urllib.parse import urlsplit

from seatrial.core.providers import ProviderSettings, sole_variable
from seatrial.files.credentials import names_a_secret
from seatrial.providers.base import PLACEHOLDER_KEY, Endpoint, ProviderApi
from seatrial.providers.builtin.openai import Compatible
from seatrial.providers.known_hosts import KNOWN_HOSTS, Host


class KnownHost(Compatible):
    host: Host
    on_demand = yields_to_suite = keeps_keys = True

    def agent_addresses(self, given: Mapping[str, str]) -> dict[str, str]:
        roots = [name for name in self.base_url_variables if name in self.host.root_variables]
        free = [name for name in self.host.borrowed_variables if not self.environ.get(name)]
        return (
            super().agent_addresses(given)
            | dict.fromkeys(roots, f"/{self.name}")
            | dict.fromkeys(free, self.gateway_path)
        )

    def claimed_path(self, host: str, path: str) -> str | None:
        for base in self.host.other_paths:
            if path.startswith(f"{base}/"):
                return path.removeprefix(base)
        return super().claimed_path(host, path)

    def _find_endpoint(self) -> Endpoint:
        found = super()._find_endpoint()
        is_root = self.host.root_variables or self.name == "ollama"
        if is_root and not found.problem and not urlsplit(found.base_url).path:
            return replace(found, base_url=found.base_url + self.base_path, completion=self.base_path)
        return found


def known_host(name: str) -> type[ProviderApi]:
    host = KNOWN_HOSTS[name]
    return _changed(
        KnownHost,
        host=host,
        default_url=host.url,
        base_path=host.base_path,
        base_url_variables=host.base_url_variables,
        key_variable=host.key_variables[0],
        key_aliases=host.key_variables[1:],
        price_name=host.price_name,
        resells=bool(host.price_name),
        workarounds=host.workarounds,
    )


def named_host(name: str, speaks: type[ProviderApi]) -> type[ProviderApi]:
    """Return a class with the API of `speaks`, but none of its address or keys."""
    prefix = name.upper().replace("-", "_")
    return _changed(
        speaks,
        default_url="",
        base_url_variables=(f"{prefix}_BASE_URL", f"{prefix}_API_BASE"),
        key_variable=f"{prefix}_API_KEY",
        key_aliases=(),
        agent_variables={},
        yields_to_suite=False,
    )


def create(
    kind: type[ProviderApi], name: str, settings: ProviderSettings, environ: Mapping[str, str]
) -> ProviderApi:
    """Apply the suite's `base_url`, `key` and `headers`. An unset variable fails a call, since a replay needs none."""
    if not (settings.base_url or settings.key or settings.headers):
        return kind(name, environ)
    templates = [settings.base_url or "", *settings.headers.values()]
    used = [variable for each in templates for variable in Template(each).get_identifiers()]
    values = {variable: environ.get(variable, "").strip() for variable in used}
    secret = [
        variable
        for header, value in settings.headers.items()
        for variable in Template(value).get_identifiers()
        if names_a_secret(header) or names_a_secret(variable)
    ]
    placeholders, changes = list(secret), dict[str, Any]()
    if key := sole_variable(settings.key or ""):
        placeholders += [kind.key_variable, *kind.key_aliases]
        changes |= {"key_variable": key, "key_aliases": ()}
    if settings.base_url:
        variables = dict.fromkeys(filter(None, (sole_variable(settings.base_url), *kind.base_url_variables)))
        changes["base_url_variables"] = tuple(variables)
        environ = {**environ, next(iter(variables)): Template(settings.base_url).substitute(values)}
    changes["agent_variables"] = {**kind.agent_variables, **dict.fromkeys(placeholders, PLACEHOLDER_KEY)}
    api = _changed(kind, **changes)(name, environ)
    api.add_headers(
        {header: Template(value).substitute(values) for header, value in settings.headers.items()},
        [values[variable] for variable in secret],
    )
    unset = [variable for variable, value in values.items() if not value]
    if key and not any(api.endpoint.keys):
        unset.append(key)
    if unset:
        problem = f"providers.{name} needs the variable {unset[0]}. Set it, or put it in `env_file`."
        api.endpoint = replace(api.endpoint, problem=problem)
    return api


def _changed(kind: type[ProviderApi], **attributes: object) -> type[ProviderApi]:
    return type(kind.__name__, (kind,), attributes)
