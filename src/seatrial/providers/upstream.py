"""The model providers of a run, shared by the relay and by Seatrial's own calls."""

from collections.abc import Iterable, Mapping

from seatrial.core.errors import PlatformError
from seatrial.core.providers import Price, Providers
from seatrial.providers.endpoint import BASE_URL_VARIABLES, find_endpoint
from seatrial.providers.meter import Meter
from seatrial.providers.provider import Provider
from seatrial.providers.secrets import Scrubber


class Upstream:
    def __init__(
        self,
        environ: Mapping[str, str],
        settings: Providers | None = None,
        prices: Mapping[str, Price] | None = None,
        secrets: Iterable[str] = (),
    ) -> None:
        endpoints = [find_endpoint(name, environ) for name in BASE_URL_VARIABLES]
        keys = [key for endpoint in endpoints for key in endpoint.keys]
        self.scrubber = Scrubber([*keys, *secrets])
        """For all that is stored."""
        self.meter = Meter()
        self.providers = {
            each.name: Provider(
                each,
                getattr(settings or Providers(), each.name),
                prices or {},
                environ,
                Scrubber(keys),
                self.meter,
            )
            for each in endpoints
        }

    @property
    def fatal(self) -> PlatformError | None:
        """A missing or bad key, or a spent quota, that some call has met; or the meter's halt."""
        for provider in self.providers.values():
            if provider.fatal:
                return provider.fatal
        return self.meter.halted

    async def close(self) -> None:
        for provider in self.providers.values():
            await provider.close()
