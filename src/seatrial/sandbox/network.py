"""Choose the certificates and variables that lead the addresses in an agent's code to the gateway."""

from collections.abc import Mapping
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.core.ports import Network
from seatrial.core.tools import is_local
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.guest.protocol import NAMESPACE_GATEWAY

BUNDLE = "/etc/seatrial/ca-bundle.crt"
"""Where a sandbox with a root of its own has the certificates to trust."""

_LOCAL = r"(localhost|127\.0\.0\.1|::1)"
_BUNDLE_VARIABLES = (
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
)


def addresses_to_bind(network: Network) -> list[tuple[str, int]]:
    if any(is_local(each.host) and each.port == NAMESPACE_GATEWAY[1] for each in network.mocked):
        raise InputError(f"A route cannot use the local port {NAMESPACE_GATEWAY[1]}, which is the gateway's.")
    return [each for each in network.addresses if each != NAMESPACE_GATEWAY]


def mocked_hosts(network: Network) -> str:
    """Return a regular expression for each mocked `host:port`."""
    return "|".join(
        f"{_LOCAL if each.host in ('localhost', '127.0.0.1') else each.host_pattern}:{each.port}"
        for each in network.mocked
    )


def certificates(network: Network, with_public_roots: bool) -> str:
    if not with_public_roots:
        return network.certificate
    import certifi

    return network.certificate + Path(certifi.where()).read_text(errors="ignore")


def trust_variables(bundle: str, given: Mapping[str, str], with_public_roots: bool) -> dict[str, str]:
    """Return the variables that make clients trust `bundle`, for an agent that is `given` others."""
    # A bundle of the suite's own can be of use only with a real server.
    variables = {name: bundle for name in _BUNDLE_VARIABLES if not (with_public_roots and name in given)}
    options = given.get("NODE_OPTIONS", "")
    if not with_public_roots and "-ca" not in options:
        # Otherwise NODE_EXTRA_CA_CERTS makes Node 20 parse its own roots at every start, which doubles that time.
        variables["NODE_OPTIONS"] = f"{options} --use-openssl-ca".strip()
    return variables


def proxy_variables(network: Network) -> dict[str, str]:
    """Return the gateway variables for `landlock`, which shares the host's network."""
    schemes = {each.scheme for each in network.mocked} | {"https"}
    return {
        name: "{proxy}" for each in sorted(schemes) for name in (f"{each}_proxy", f"{each.upper()}_PROXY")
    }


def refuse_mocked_addresses(config: SandboxConfig, where: str) -> None:
    """Raise `InputError` if a route has an address, since the agent's requests could reach the real service."""
    if config.network and config.network.mocked:
        raise InputError(
            f"A route has the address {config.network.mocked[0]}, and {where} could reach the real service there, "
            "unseen. Use the `namespace` sandbox, or have the agent read the address from a variable, as in "
            "`route: GET $SHOP_URL/orders`."
        )
