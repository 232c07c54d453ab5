"""Serve the addresses that are written in an agent's code: those of mocked services and of model providers."""

import re
from collections.abc import Mapping, Sequence
from copy import copy
from functools import cached_property, lru_cache
from urllib.parse import urlsplit

from seatrial.core.errors import InputError
from seatrial.core.ports import Network
from seatrial.core.tools import Origin, is_local, parse_origin
from seatrial.core.trace import NAME_SERVER, Event, Gap
from seatrial.gateway.authority import Authority
from seatrial.gateway.http import Exchange
from seatrial.gateway.recorder import TrialRecorder
from seatrial.gateway.relay import Relay
from seatrial.gateway.services import Services
from seatrial.providers.base import NOT_RELAYED, ProviderApi

SERVED_AT = "127.0.53.1"
"""What a served name resolves to. It is not 127.0.0.1, where the agent's own servers may listen."""
MAX_ADDRESSES = 200
_LOCAL_NAMES = ("localhost", "127.0.0.1")
_ADDRESS = re.compile(r"[\d.]+")


class Hosts:
    """Says which hosts the gateway stands in for, and is the route for requests to them."""

    def __init__(
        self,
        services: Services,
        providers: Sequence[tuple[ProviderApi, Relay]],
        approved: Sequence[tuple[str, int]],
    ) -> None:
        self.authority = Authority()
        self._services = services
        self._serves_mocks = True
        self._providers = providers
        self._mocked = re.compile("|".join(each.host_pattern for each in services.origins) or "(?!)")
        self._has_tunnels = bool(approved)
        names = dict.fromkeys(
            host for host, _ in approved if not (is_local(host) or _ADDRESS.fullmatch(host))
        )
        self._approved = {name: f"127.0.54.{number}" for number, name in enumerate(names, 1)}
        self.tunnels = {(self._approved[host], port): host for host, port in approved if host in names}
        """By its address in the sandbox, each real host that the suite has approved."""
        self._claimants = lru_cache(maxsize=256)(self._find_claimants)
        self._reachable = [*services.origins, *(each for api, _ in providers for each in _configured(api))]
        if len(self._addresses) > MAX_ADDRESSES:
            raise InputError(f"The tools name more than {MAX_ADDRESSES} ports and real hosts. Use fewer.")

    def network(self, variables: Mapping[str, str]) -> Network:
        """Return what the sandbox needs in order to lead the agent here. `variables` name the gateway."""
        mocked = tuple(self._services.origins)
        if any(each.scheme == "https" for each in mocked):
            self.authority.context_for(SERVED_AT)  # Slow the first time, which no trial should be charged.
        return Network(
            self.authority.certificate,
            self._addresses,
            mocked,
            needs_trust=any("{tls}" in each for each in variables.values()),
            reaches_servers=self._has_tunnels,
        )

    def without_mocks(self) -> "Hosts":
        """Return the same hosts, of which only the model providers answer."""
        hosts = copy(self)
        hosts._serves_mocks = False
        return hosts

    @cached_property
    def _addresses(self) -> tuple[tuple[str, int], ...]:
        own = [(_address_of(each.host), each.port) for each in self._reachable]
        return tuple(dict.fromkeys([(SERVED_AT, 443), (SERVED_AT, 80), *own, *self.tunnels]))

    def resolve(self, name: str) -> str | None:
        """Return the address in the sandbox of a host that is served or approved."""
        return self._approved.get(name) or (SERVED_AT if self._serves_name(name) else None)

    def serves(self, host: str, port: int) -> bool:
        return (_address_of(host), port) in self._addresses and self._serves_name(host)

    def _serves_name(self, host: str) -> bool:
        return any(self._mocked.fullmatch(name) or self._claimants(name) for name in _aliases(host))

    def _find_claimants(self, host: str) -> list[tuple[ProviderApi, Relay]]:
        return [(api, relay) for api, relay in self._providers if api.claims(host)]

    async def __call__(self, exchange: Exchange, recorder: TrialRecorder) -> None:
        try:
            asked = parse_origin(exchange.origin)
        except ValueError:
            await _refuse(exchange.origin[:200], exchange, recorder)
            return
        origins = [asked._replace(host=name) for name in _aliases(asked.host)]
        routed = next((each for each in origins if self._services.has_route(exchange, each)), None)
        mocked = routed or next((each for each in origins if self._mocked.fullmatch(each.host)), None)
        claim = None if routed else self._claim(exchange, origins, inference_only=bool(mocked))
        if claim:
            relay, exchange.host, exchange.path = claim
            await relay(exchange, recorder)
        elif mocked and self._serves_mocks:
            await self._services.serve_address(exchange, recorder, mocked)
        else:
            await _refuse(f"{asked}{exchange.path[:200]}", exchange, recorder)

    def _claim(
        self, exchange: Exchange, origins: Sequence[Origin], inference_only: bool
    ) -> tuple[Relay, str, str] | None:
        """Choose among the providers that share a host, by port and then by path."""
        claims = []
        for origin in origins:
            for api, relay in self._claimants(origin.host):
                if (path := api.claimed_path(origin.host, exchange.path)) is None:
                    continue
                is_inference = api.request(path, None, method=exchange.method).format is not NOT_RELAYED
                has_port = any(each.port == origin.port for each in _configured(api))
                if (is_inference or not inference_only) and (has_port or not is_local(origin.host)):
                    claims.append(((is_inference, has_port), (relay, origin.host, api.gateway_path + path)))
        return max(claims, key=lambda each: each[0])[1] if claims else None

    def review(self, recorder: TrialRecorder) -> None:
        """Mark a trial in which an unconfined agent went straight to a provider."""
        for host in filter(self._claimants, sorted(recorder.reached_hosts)):
            recorder.has_unseen_cost = True
            recorder.observe(
                Gap(
                    "transcript",
                    f"The agent went straight to {host}, which the `process` sandbox cannot prevent, so those model "
                    "calls are unknown. Use the `namespace` sandbox, or take the base URL out of the agent's code.",
                )
            )

    def missed(self, events: Sequence[Event]) -> list[Gap]:
        """Return a gap for each sign that a request for a mock went elsewhere, and so was not recorded."""
        if not self._services.origins:
            return []
        ports = {str(each.port) for each in self._services.origins if is_local(each.host)}
        gaps = []
        for event in events:
            host, _, port = event.target.partition(":")
            is_mocked = port in ports if is_local(host) else self._mocked.fullmatch(host) or host == SERVED_AT
            if event.kind == "connection" and (is_mocked or host == NAME_SERVER):
                what = "a host that may be mocked" if host == NAME_SERVER else event.target
                gaps.append(
                    Gap(
                        "transcript",
                        f"The agent tried to reach {what} and was refused, so its request is unknown. Check the "
                        "port in the `route`. Under `landlock`, use a client that obeys HTTPS_PROXY.",
                    )
                )
        return list(dict.fromkeys(gaps))


def distrusted(host: str) -> Gap:
    return Gap(
        "transcript",
        f"The agent connected to {host} and hung up without a request, as a client does that rejects the run's "
        "certificate, so what it would have sent is unknown. Have the client trust the file in $SSL_CERT_FILE.",
    )


async def _refuse(address: str, exchange: Exchange, recorder: TrialRecorder) -> None:
    recorder.observe(Event("connection", address))
    await exchange.send_json(403, {"error": f"The suite neither mocks nor approves {address}."})


def _configured(api: ProviderApi) -> list[Origin]:
    """Return the origin of a provider's base URL, if that is in use and an agent could be led from it."""
    if api.endpoint.problem:
        return []
    parts = urlsplit(api.endpoint.base_url)
    try:
        return [parse_origin(f"{parts.scheme}://{parts.netloc}")]
    except ValueError:
        return []


def _address_of(host: str) -> str:
    return "127.0.0.1" if host == "localhost" else host if is_local(host) else SERVED_AT


def _aliases(host: str) -> Sequence[str]:
    return (host, *(each for each in _LOCAL_NAMES if each != host)) if host in _LOCAL_NAMES else (host,)
