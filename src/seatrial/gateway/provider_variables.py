"""Choose the variables that lead an agent's SDKs to the gateway."""

from collections.abc import Iterable, Mapping

from seatrial.core.tools import Tool, parse_host, parse_route
from seatrial.providers.base import ProviderApi, is_placeholder


def provider_variables(
    apis: Iterable[ProviderApi], tools: Mapping[str, Tool], given: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the variables that name the gateway, each with its path there, and those with fixed values."""
    routed = {parse_route(tool.route)[1] for tool in tools.values() if tool.route}
    hosts = [parse_host(tool.connect_to)[0] for tool in tools.values() if tool.connect_to]
    own = {name for name, value in given.items() if not is_placeholder(value)}
    addresses: dict[str, str] = {}
    fixed: dict[str, str] = {}
    for api in apis:
        paths, values = api.agent_addresses(given), api.agent_environment(given)
        if api.yields_to_suite:
            if routed & paths.keys() or any(map(api.claims, hosts)):
                continue
            values = {name: value for name, value in values.items() if name not in own}
        addresses |= paths
        fixed |= values
    return addresses, fixed
