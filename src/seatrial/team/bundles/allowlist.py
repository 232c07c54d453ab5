"""Check a submitted suite against an allowlist. A key, or a whole type, is refused unless it is listed."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from seatrial.core.agent import Agent
from seatrial.core.base import given
from seatrial.core.errors import InputError
from seatrial.core.providers import HOST_APIS, ProviderSettings
from seatrial.core.suite import LOCAL, Suite
from seatrial.files.project import lies_in
from seatrial.files.text import Place
from seatrial.files.validate import FieldError
from seatrial.providers.known_hosts import KNOWN_HOSTS
from seatrial.runner.agents.base import kind_of
from seatrial.suites.references import code_file
from seatrial.suites.untrusted import ALLOWED
from seatrial.team.bundles.quotas import read_quotas

if TYPE_CHECKING:
    from seatrial.runner.options import RunOptions

_HARMLESS_ELSEWHERE = {
    "Suite": "name cases agent description owner limits repeats timeout context now tools world faults expect "
    "simulated_user rubric prices providers judge embeddings budget gate workspace",
    "Case": "workspace",
    "Verify": "command timeout keep",
    "Agent": "name version",
    "Limits": "memory_mb cpu_seconds processes output_kb scratch_mb steps background_seconds",
    "Tool": "replaces guarded route status volatile",
    "TableSource": "sheet",
    "Expect": "scorers verify",
    "PythonScorer": "dimension options pass_at timeout",
    "Price": "input output cache_read cache_write",
    "ProviderSettings": "requests_per_minute tokens_per_minute base_url key headers",
    "Judge": "models dimensions examples categories votes screen audit trace_tokens max_tokens temperature "
    "timeout version",
    "Category": "dimensions rubric votes",
    "Budget": "run_usd monthly_usd approval_usd run_seconds stall_seconds extra_trials extra_usd extra_seconds",
    "Policy": "min_correctness min_safety max_p99_latency_ms max_cost_usd max_drop min_metrics metrics",
    "RunOptions": "agent label baseline_agent no_baseline early_stop until_decided max_repeats selection "
    "repeats concurrency reuse incremental budget approve run_timeout no_extra_trials",
    "Selection": "tags difficulties ids exclude_tags with_critical",
}
_HARMLESS = {(kind, key) for kind, keys in ALLOWED.items() for key in keys} | {
    (kind, key) for kind, keys in _HARMLESS_ELSEWHERE.items() for key in keys.split()
}
_REFUSED = "A worker refuses this. Remove it, or run the suite on your own machine."
_HOST_KEYS = ("api", "base_url", "key", "headers")
_UNLISTED_HOST = (
    "A worker sends its keys only to the hosts that its operator lists under `providers` in SEATRIAL_CEILINGS. "
    "Write this provider as it is listed there, or run the suite on your own machine."
)
_OWN_CODE = Path(__file__).resolve().parents[2]


class Allowlist:
    """Checks the parts of a suite in `folder`, whose files must all lie in `root`."""

    def __init__(self, folder: Path, root: Path, *, submitted: bool) -> None:
        self.folder, self.root = folder, root
        self.boundary = root if submitted else None
        """None on the sender's machine, where modules are found as in a local run."""
        self.named: set[Path] = set()
        """The files and folders that the suite needs."""
        self._seen: set[str] = set()
        self._has_recording = False
        self._checks: dict[tuple[str, str], Callable[[Any], object]] = {
            ("Suite", "project"): self.inside,
            ("Suite", "hide"): lambda names: list(map(self.inside, names)),
            ("Suite", "expose"): lambda names: list(map(self.need, names)),
            ("Suite", "env"): _check_env,
            ("Suite", "env_file"): lambda _: None,  # Never read by a worker: the manifest has its variables.
            ("Suite", "sandbox"): require_confinement,
            ("Suite", "paraphrases"): self.need,
            ("Dimension", "file"): self.need,
            ("Attachment", "file"): self.need,
            ("Workspace", "path"): self.need,
            ("Workspace", "ref"): _refuse_ref,
            ("Verify", "add"): self.need,
            ("Verify", "env"): _check_env,
            ("Suite", "recorded_services"): self.need,
            ("Tool", "function"): self._code,
            ("Tool", "forward_to"): self._recorded,
            ("Tool", "safe_to_call"): self._recorded,
            ("PythonScorer", "function"): self._code,
            ("WorldSource", "interface"): self._code,
            ("WorldSource", "database"): _refuse_database,
            ("WorldSource", "snapshot"): self.need,
            ("TableSource", "file"): self.need,
            ("ProviderSettings", "api"): _refuse_provider_class,
            ("Embeddings", "model"): _check_embeddings,
            ("RunOptions", "sandbox"): require_confinement,
            ("RunOptions", "baseline"): _check_baseline,
        }

    def errors(self, value: Any, place: Place = ()) -> Iterator[FieldError]:
        if isinstance(value, Suite):
            self._has_recording = bool(value.recorded_services)
        if isinstance(value, Struct):
            if isinstance(value, ProviderSettings) and self.boundary:
                yield from _host_errors(value, place)
            own = kind_of(value).submission_checks(self) if isinstance(value, Agent) else {}
            for key, each in given(value).items():
                if (type(value).__name__, key) in _HARMLESS:
                    if isinstance(each, Struct | dict | tuple):
                        yield from self.errors(each, (*place, key))
                    continue
                try:
                    if key not in own:
                        self._checks.get((type(value).__name__, key), _refuse)(each)
                    elif check := own[key]:
                        check()
                except (InputError, ValueError) as error:
                    yield FieldError((*place, key), str(error))
        elif isinstance(value, dict | list | tuple):
            for step, each in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self.errors(each, (*place, step))

    def require(self, spec: "RunOptions | Agent") -> None:
        if errors := list(self.errors(spec)):
            raise InputError(*map(str, errors))

    def need(self, name: str | Path) -> None:
        self.named.add(self.inside(name))

    def outside(self, name: str | Path) -> ValueError:
        return ValueError(
            f"{str(name)!r} lies outside the project, and a worker reads nothing else. "
            "Move it into the project, and name it from the suite's folder."
        )

    def inside(self, name: str | Path) -> Path:
        if (os.path.isabs(name) and isinstance(name, str)) or not lies_in(self.root, self.folder / name):
            raise self.outside(name)
        return self.folder / name

    def _recorded(self, _: object) -> None:
        """A worker cannot record, so with a recording nothing is sent and no variable is read."""
        if not self._has_recording:
            raise ValueError(f"{_REFUSED} With `recorded_services`, a worker answers it from the recording.")

    def _code(self, reference: str) -> None:
        if reference not in self._seen:
            module = reference.rpartition(":")[0]
            if module.endswith(".py"):
                self.need(module)
            elif not lies_in(_OWN_CODE, path := code_file(reference, self.folder, self.boundary)):
                if "site-packages" in path.parts or not lies_in(self.root, path):
                    raise self.outside(module)
                self.need(path)
            self._seen.add(reference)


def require_image(image: str) -> None:
    """Refuse an unlisted image: pulls use the worker's logins, and some names are paths on the worker."""
    allowed = os.environ.get("SEATRIAL_IMAGES", "").replace(",", " ").split()
    if ".." in image or not any(re.fullmatch(_image_pattern(each), image) for each in allowed):
        raise InputError(
            f"Workers may not run the image {image!r}. Their operator lists the repositories that they may "
            "in SEATRIAL_IMAGES, such as registry.example.com/agents."
        )


def _image_pattern(repository: str) -> str:
    return re.escape(repository.rstrip("/")) + r"(/[\w.-]+)*(:[\w.-]+)?(@sha256:[0-9a-f]+)?"


def _refuse(_: object) -> None:
    raise ValueError(_REFUSED)


def _refuse_ref(ref: str) -> None:
    raise ValueError(f"A worker is sent no git history, so it cannot read {ref!r}. Name a folder alone.")


def require_confinement(kind: str | None) -> None:
    if kind not in (None, "namespace", "container"):
        raise InputError(
            f"A worker uses the strongest sandbox that it has, never {kind!r} on request. Remove that."
        )


def _check_env(variables: dict[str, str]) -> None:
    for name in variables:
        if not re.fullmatch(r"[A-Za-z_][\w.-]*", name):
            raise ValueError(f"{name!r} is not the name of a variable. Rename it.")


def _refuse_database(_: object) -> None:
    raise ValueError("Workers cannot give trials a `database`. Run this suite on your own machine or in CI.")


def _refuse_provider_class(reference: str) -> None:
    if reference not in HOST_APIS:
        raise ValueError(f"{reference} would run outside the sandbox, with the worker's keys. {_REFUSED}")


def _host_errors(settings: ProviderSettings, place: Place) -> Iterator[FieldError]:
    """A sender must not choose where a worker's variables go, so a host must be just as the operator has it."""
    name, written = str(place[-1]), _host_keys(settings)
    if not written or ":" in (settings.api or ""):  # A class is refused for another reason.
        return
    if written == _host_keys(read_quotas(os.environ).providers.get(name, ProviderSettings())):
        return
    usual = {}
    if (host := KNOWN_HOSTS.get(name)) and not any(map(os.environ.get, host.base_url_variables)):
        usual = {"api": "openai", "base_url": host.url, "key": f"${host.key_variables[0]}"}
    if not written.items() <= usual.items():
        yield FieldError(place, _UNLISTED_HOST)


def _host_keys(settings: ProviderSettings) -> dict[str, Any]:
    return {key: value for key, value in given(settings).items() if key in _HOST_KEYS}


def _check_embeddings(model: str) -> None:
    if model.startswith(f"{LOCAL}:"):
        raise ValueError(f"A worker does not download {model!r}. Write `local` or PROVIDER:MODEL.")


def _check_baseline(reference: str) -> None:
    if os.path.lexists(reference):
        raise ValueError(f"{reference!r} must be a run's id or label, and not a file of the worker's.")
