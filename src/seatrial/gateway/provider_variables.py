"""Choose the variables that lead an agent's SDKs to the gateway."""

from collections.abc import Iterable, Mapping

from seatrial.core.tools import Tool, parse_host, parse_route
from seatrial.providers.base import ProviderApi, is_placeholder


def provider_variables(
    apis: Iterable[ProviderApi], tools: Mapping[str, Tool], given: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str], list[str]]:
    """Return the variables that name the gateway (with their paths there), the fixed ones and the withheld ones."""
    routed = {parse_route(tool.route)[1] for tool in tools.values() if tool.route}
    hosts = [parse_host(tool.connect_to)[0] for tool in tools.values() if tool.connect_to]
    own = {name for name, value in given.items() if not is_placeholder(value)}
    addresses: dict[str, str] = {}
    fixed: dict[str, str] = {}
    by_name = {api.name: api for api in apis}
    clashing: list[str] = []
    withheld: list[str] = []
    for api in by_name.values():
        if api.on_demand and not api.in_use:
            continue
        paths, values = api.agent_addresses(given), api.agent_environment(given)
        if api.yields_to_suite:
            if routed & paths.keys() or any(map(api.claims, hosts)):
                continue
            values = {name: value for name, value in values.items() if api.keeps_keys or name not in own}
        addresses |= paths
        fixed |= values
        withheld += api.withheld_variables(given)
        clashing += api.clashing_variables(by_name)
    return {name: path for name, path in addresses.items() if name not in clashing}, fixed, withheld
