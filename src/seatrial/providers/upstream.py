"""Hold the providers of a run, which the relay and Seatrial's own calls share."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from seatrial.core.errors import InputError, PlatformError
from seatrial.core.providers import Price, ProviderSettings
from seatrial.core.run import TrialKey
from seatrial.providers.base import ProviderApi, Request
from seatrial.providers.builtin import model_problem
from seatrial.providers.call import Answer, Caller
from seatrial.providers.loading import load_providers
from seatrial.providers.provider import Meter, Provider
from seatrial.providers.secrets import Scrubber, StoreScrubber
from seatrial.providers.sharing import PairedTrial


class Upstream:
    """All the providers of a run. Import paths in `settings` start from `folder`.

    `given` holds the variables that the suite gives its agent.
    """

    def __init__(
        self,
        environ: Mapping[str, str],
        settings: Mapping[str, ProviderSettings] | None = None,
        prices: Mapping[str, Price] | None = None,
        secrets: Iterable[str] = (),
        folder: str = ".",
        given: Mapping[str, str] | None = None,
    ) -> None:
        settings = settings or {}
        apis = load_providers(settings, environ, Path(folder))
        known = set((given or {}).values())
        keys = [
            key
            for api in apis.values()
            for key in (*api.secrets(), *api.added_secrets)
            if not (api.yields_to_suite and not api.keeps_keys and key in known)
        ]
        self.scrubber = Scrubber([*keys, *secrets])
        """For all that the agent is told, and for recordings."""
        self.store_scrubber = StoreScrubber(self.scrubber)
        self.meter = Meter()
        own = Scrubber(keys)
        self.providers = {
            name: Provider(api, settings.get(name, ProviderSettings()), prices or {}, own, self.meter)
            for name, api in apis.items()
        }
        self.paired: dict[TrialKey, PairedTrial] = {}
        """The trials under way that share replies with a trial of another agent."""

    async def call(
        self, request: Request, caller: Caller, trial: TrialKey | None, *, by_agent: bool
    ) -> Answer:
        """Call the request's provider, unless the other trial of a pair has made the same call."""
        provider = self.providers[request.provider.name]
        if trial and request.format.shareable and (paired := self.paired.get(trial)):
            return await paired.call(provider, request, caller, by_agent)
        return await provider.call(request, caller)

    def resolve(self, model: str) -> tuple[ProviderApi, str]:
        """Split `PROVIDER:MODEL`. Raises `InputError` for an unknown provider."""
        if problem := model_problem(model, self.providers):
            raise InputError(problem)
        provider, _, name = model.partition(":")
        return self.providers[provider].api, name

    @property
    def fatal(self) -> PlatformError | None:
        """A missing or bad key, a spent quota or an outage that some call has met; or the meter's halt."""
        for provider in self.providers.values():
            if provider.fatal:
                return provider.fatal
        return self.meter.halted

    async def close(self) -> None:
        for provider in self.providers.values():
            await provider.close()
