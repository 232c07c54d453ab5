"""The sandboxes that fork each trial from a warm parent: `namespace`, `landlock` and `process`."""

import os
import resource
import socket
import sys
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

import msgspec

from seatrial.core.agent import REQUEST_KEYS, SandboxKind
from seatrial.core.base import Record
from seatrial.core.errors import InputError, PlatformError
from seatrial.core.tools import Signature
from seatrial.core.trace import Gap
from seatrial.files.interpreter import unused_environment
from seatrial.files.project import shared_folders
from seatrial.sandbox import network
from seatrial.sandbox.config import SandboxConfig
from seatrial.sandbox.gaps import unwatched_functions
from seatrial.sandbox.guest import protocol
from seatrial.sandbox.parent import Parent
from seatrial.sandbox.python_server import PythonServer, python_server
from seatrial.sandbox.replaced import Replacements
from seatrial.sandbox.slot import ForkedSlot, Watching

ON_LINUX = sys.platform == "linux"
_OLDEST_PYTHON = [3, 11]
_SERVER_PORT = 18458
_MANY_FORKS = 100
"""For fewer trials, making the parent cheaper to fork takes longer than it saves."""


class _Imports(Record, frozen=True):
    """What a parent had loaded when it found that it could not be forked."""

    hazard: str
    libraries: list[str]
    env: dict[str, str]


class CannotConfine(InputError):
    """This host allows none of the sandboxes that were tried."""

    def __init__(self, reasons: dict[str, str]) -> None:
        self.reasons = reasons
        why = "; ".join(f"{kind}: {reason}" for kind, reason in reasons.items())
        super().__init__(
            f"This host cannot confine the agent ({why}). To run it unconfined, in a fresh process for each "
            "trial, add `--sandbox process`, or `sandbox: process` to the suite. `seatrial doctor` says more."
        )


class ForkingSandbox:
    """Imports the agent once in a confined parent, and runs each trial in a fork of it."""

    def __init__(self, config: SandboxConfig) -> None:
        if config.agent.image:
            raise InputError(f"An `image` agent runs in a container, not in the {config.kind!r} sandbox.")
        self.kind: SandboxKind = config.kind or "namespace"
        self.notes: list[str] = []
        self._replacements = Replacements(config)
        self.signatures = dict(self._replacements.signatures)
        self._config = config
        self._parent: Parent | None = None
        self._slots: list[ForkedSlot] = []
        self._imports: _Imports | None = None
        self._prefix = ""
        self._writable: tuple[str, ...] = ()
        self._environment: Path | None = None
        self._python = sys.executable
        self._support: Path | None = None
        self._reserved: socket.socket | None = None

    async def start(self) -> None:
        if not self._config.folder.is_dir() or not self._config.project.is_dir():
            missing = self._config.project if self._config.folder.is_dir() else self._config.folder
            raise InputError(f"The agent's folder {missing} does not exist. Check `project`.")
        if self.kind != "process" and self._config.project.resolve() in shared_folders():
            self.notes.append(
                f"{self._config.project} is not a project's own folder, so the agent sees only the Python "
                "code there. To show it other files, move them and the suite into a folder of their own."
            )
        if self.kind == "process":
            network.refuse_mocked_addresses(self._config, "an agent in the `process` sandbox")
        if self._config.agent.lock:
            from seatrial.sandbox.locked import environment_for

            self._environment = await environment_for(self._config.folder / self._config.agent.lock)
        elif not self._config.interpreter.is_ours:
            await self._adopt_interpreter()
        allow_many_files()
        kinds: list[SandboxKind] = [self._config.kind] if self._config.kind else ["namespace", "landlock"]
        reasons: dict[str, str] = {}
        try:
            for self.kind in kinds:
                if (refusal := await self._load()) is None:
                    return
                reasons[self.kind] = refusal
            raise CannotConfine(reasons)
        except BaseException:
            await self.close()
            raise

    async def _adopt_interpreter(self) -> None:
        """Run the sandbox with the project's own Python, and lend it what Seatrial imports there."""
        from seatrial.sandbox.locked import support_for

        config = self._config
        if config.interpreter.release >= _OLDEST_PYTHON:
            self._python = config.interpreter.executable
            if config.agent.python or config.agent.serve or self._replacements.python:
                uses_msgspec = bool(config.interface or self._replacements.python)
                needed = {"time-machine": bool(config.now), "msgspec": uses_msgspec}
                self._support = await support_for(
                    config.interpreter, [name for name in needed if needed[name]]
                )
        elif config.agent.python:
            raise InputError(
                f"The agent's project uses {config.interpreter.name}, and a `python` agent needs 3.11 or later. "
                "Run it as a `command`, or set SEATRIAL_PYTHON to a newer Python that has its packages."
            )

    async def open_slot(self) -> ForkedSlot:
        assert self._parent
        try:
            listener = None if self.kind == "namespace" else self._listen()
            private = self._config.private.new_slot() if self._config.private else None
            address = listener.getsockname() if listener else None
            ask = partial(self._ask_for_slot, address, private.name if private else "")
            writable = (*self._writable, str(private)) if private else self._writable
            slot = ForkedSlot(
                self._config,
                ask,
                self._parent.read_log,
                listener,
                self._prefix,
                loads_late=bool(self._imports),
                watching=Watching(
                    self.kind,
                    writable,
                    self._gaps,
                    self._watches_calls,
                    () if self._python_server else self._config.agent.program,
                    f"127.0.0.1:{self._port}" if self._config.agent.serve else "",
                ),
            )
            if private and self._config.private:
                slot.private = private
                slot.overlays = self.kind == "namespace" and self._config.private.overlays_work()
            self._slots.append(slot)
            await slot.open()
        except OSError as error:
            raise PlatformError(
                f"Could not open sandbox number {len(self._slots)}: {error}. Try a lower --concurrency."
                f"{self._parent.printed}"
            ) from error
        return slot

    async def close(self) -> None:
        for slot in self._slots:
            slot.close()
        self._slots.clear()
        if self._parent:
            await self._parent.close()
        if self._reserved:
            self._reserved.close()
            self._reserved = None

    @property
    def _watches_calls(self) -> bool:
        """The filter disables setuid programs, so an unconfined agent gets it only if a check needs it."""
        return ON_LINUX and self._config.settles and (self.kind != "process" or bool(self._config.watched))

    @cached_property
    def _gaps(self) -> tuple[Gap, ...]:
        unconfirmed = tuple(self._replacements.gaps(self.signatures))
        if self._python_server or not self._config.agent.program:
            return unconfirmed
        lookups = Gap("refusals", "A command's refused name lookups are not seen under `landlock`.")
        unwatched = unwatched_functions(self._config)
        return (*unconfirmed, *unwatched, *([lookups] if self.kind == "landlock" else []))

    @cached_property
    def _python_server(self) -> PythonServer | None:
        config = self._config
        if not config.agent.serve or config.runs_commands or config.interpreter.release < _OLDEST_PYTHON:
            return None
        python = str(self._environment / "bin" / "python") if self._environment else self._python
        search_path = config.env.get("PATH", os.path.dirname(python))
        return python_server(config.agent.serve, config.folder.resolve(), python, search_path)

    @property
    def _port(self) -> int:
        """Where a server listens. 0 on the host's network, where each trial must find a free port."""
        named = self._config.env.get("PORT", "")
        return (int(named) if named.isdecimal() else _SERVER_PORT) if self.kind == "namespace" else 0

    async def _load(self) -> str | None:
        """Start a parent with as much loaded as can be forked. Returns why not, if the host refuses."""
        if self.kind != "process" and not ON_LINUX:
            return "it needs Linux"
        if self.kind == "landlock" and self._config.agent.serve:
            return "it lets no server listen"
        if self.kind == "namespace" and self._config.private:
            self._config.private.ask_for_overlays()
        while True:
            self._parent = Parent(self._plan(), self._python, self._serve_import)
            kind, text = await self._parent.loaded()
            if kind == protocol.SIGNATURES:
                self.signatures |= msgspec.json.decode(text, type=dict[str, Signature])
                kind, text = await self._parent.loaded()
            if kind == protocol.LOADED:
                return None
            await self._parent.close()
            if kind == protocol.REFUSED:
                return text
            if kind != protocol.UNFORKABLE or (self._imports and not self._imports.libraries):
                raise InputError(text + self._environment_advice(text))
            self._preload_less(msgspec.json.decode(text, type=_Imports))

    @property
    def imports_in_trials(self) -> bool:
        return bool(self._imports)

    def _serve_import(self, bound: list[socket.socket]) -> None:
        if self._config.serve_import and not self._imports:
            sockets = bound if self.kind == "namespace" else list(filter(None, [self._reserved]))
            self._config.serve_import(sockets, self._prefix)

    def _environment_advice(self, error: str) -> str:
        config = self._config
        if "ModuleNotFoundError" not in error or config.boundary or config.agent.lock:
            return ""
        unused = config.interpreter.is_ours and unused_environment(config.suite_folder or config.folder)
        return f"\nTo use the packages in {unused}, set SEATRIAL_PYTHON=project." if unused else ""

    def _preload_less(self, imports: _Imports) -> None:
        if self._imports:
            self._imports = _Imports(imports.hazard, [], {})
        elif self._config.database:
            self._imports = imports
        else:
            self._imports = imports
            self.notes.append(
                f"Importing the agent leaves {imports.hazard}, which trials must not share, so each process "
                "imports it anew. Trials start sooner if the agent makes that inside its function."
            )

    def _plan(self) -> dict[str, object]:
        config = self._config
        search_path = config.interpreter.search_path
        programs = f"{self._environment / 'bin'}{os.pathsep}" if self._environment else ""
        env = {"PATH": programs + search_path, "LANG": "C.UTF-8"} | (
            self._imports.env if self._imports else {}
        )
        own_network = self._plan_for_host_network()
        env |= {"PORT": str(self._port)} if config.agent.serve else {}
        env |= config.env
        if not ON_LINUX and not env.get("no_proxy"):
            # With no proxy variable, urllib asks macOS for its settings, which can crash a forked process.
            env["no_proxy"] = env.get("NO_PROXY") or "127.0.0.1"
        hosts = self._plan_for_hosts(str(own_network["scratch"]), env)
        first_paths = [str(path.resolve()) for path in config.first_paths]
        if first_paths:
            env["PYTHONPATH"] = os.pathsep.join([*first_paths, *filter(None, [env.get("PYTHONPATH")])])
        return {
            "kind": self.kind,
            "python": f"{self._python_server.entry}:" if self._python_server else config.agent.python,
            "packed": config.packed,
            "command": list(config.agent.program),
            "node_function": (config.agent.node or "").rpartition(":")[2],
            "service": self._plan_for_service() if config.agent.serve else None,
            "folder": str(config.folder.resolve()),
            "project": str(config.project.resolve()),
            "hidden": [os.path.abspath(config.folder / path) for path in config.hidden],
            "exposed": list(map(str, config.exposed)),
            "shared_folders": [str(folder) for folder in shared_folders()],
            "first_paths": first_paths,
            "boundary": config.boundary and str(config.boundary),
            "redirected": config.redirected and list(map(str, config.redirected)),
            "shown": list(map(str, config.shown)),
            "search_path": search_path,
            "environment": self._environment and str(self._environment),
            "support": self._support and str(self._support),
            "editable": () if self._environment else tuple(config.interpreter.hooked),
            "harness_python": (sys.executable, sys.prefix, sys.base_prefix),
            "settles": config.settles,
            "env": env,
            "gateway_variables": config.gateway_variables,
            "replaced": self._replacements.python,
            "edits": self._replacements.edits,
            "servers": self._replacements.servers,
            "watched": list(config.watched),
            "wired": list(config.wired),
            "watches_calls": self._watches_calls,
            "background_seconds": config.limits.background_wait,
            "memory_mb": config.limits.memory_mb,
            "processes": config.limits.processes,
            "scratch_mb": config.limits.scratch_mb,
            "reuse": config.reuse,
            "many_forks": ON_LINUX and config.trials >= _MANY_FORKS and not config.reuse,
            "uses_tools": config.uses_tools,
            "now": config.now,
            "interface": config.interface,
            "linux": ON_LINUX,
            "serves_import": bool(config.serve_import and not self._imports),
            "libraries": self._imports.libraries if self._imports else None,
            "database": config.database,
            "runs_commands": config.runs_commands,
            **self._plan_for_private_folders(),
            **own_network,
            **hosts,
        }

    def _plan_for_hosts(self, scratch: str, env: dict[str, str]) -> dict[str, object]:
        """Plan how the addresses in the agent's code reach the gateway, and add the variables for it to `env`."""
        config, served = self._config, self._config.network
        if not served or (self.kind == "process" and not served.needs_trust):
            return {}
        bundle = os.path.join(scratch, "ca-bundle.crt") if scratch else network.BUNDLE
        keeps_roots = served.reaches_servers or self.kind == "process"
        env |= network.trust_variables(bundle, config.env, keeps_roots)
        plan: dict[str, object] = {
            "bundle": bundle,
            "certificates": network.certificates(served, keeps_roots),
            "keeps_roots": keeps_roots,
        }
        if self.kind == "namespace":
            return plan | {"addresses": network.addresses_to_bind(served)}
        if self.kind == "process":
            return plan
        if served.mocked:
            # The second makes the C library ask for names over TCP, so that a command's refused lookups are seen.
            env |= {"NODE_USE_ENV_PROXY": "1", "RES_OPTIONS": "use-vc"}
        return plan | {
            "gateway_variables": network.proxy_variables(served) | config.gateway_variables,
            "mocked_hosts": network.mocked_hosts(served),
        }

    def _plan_for_service(self) -> dict[str, object]:
        agent = self._config.agent
        return {key: getattr(agent, key) for key in REQUEST_KEYS} | {
            "path": agent.path or "/",
            "port": self._port,
            "python": self._python_server and tuple(self._python_server),
            "wait_is_stated": self._config.limits.background_seconds is not None,
            "most_bytes": self._config.limits.output_kb << 10,
        }

    def _plan_for_private_folders(self) -> dict[str, object]:
        if not (private := self._config.private):
            return {}
        return {
            "private_root": str(private.root),
            "private_bases": str(private.bases),
            "private_names": list(private.names),
            "private_links": private.links,
        }

    def _plan_for_host_network(self) -> dict[str, object]:
        if self.kind == "namespace":
            return {"gateway": protocol.NAMESPACE_GATEWAY, "prefix": "", "scratch": ""}
        import tempfile

        if not self._reserved:
            # Only the agent's import is answered here, and nothing else can take the port.
            self._reserved = socket.socket()
            self._reserved.bind(("127.0.0.1", 0))
            if self._config.serve_import:
                self._reserved.listen(1024)
            self._prefix = f"/{os.urandom(16).hex()}"
        scratch = os.path.realpath(tempfile.mkdtemp(prefix="seatrial-"))
        self._writable = (scratch,)
        return {"gateway": self._reserved.getsockname(), "prefix": self._prefix, "scratch": scratch}

    def _listen(self) -> socket.socket:
        assert self._reserved
        if self.kind == "process":
            return socket.create_server(("127.0.0.1", 0), backlog=1024)
        # Landlock allowed one port before there were any slots, so they differ by loopback address.
        count = len(self._slots)
        host = f"127.{1 + count // 250}.{os.urandom(1)[0]}.{1 + count % 250}"
        return socket.create_server((host, self._reserved.getsockname()[1]), backlog=1024)

    async def _ask_for_slot(
        self, address: tuple[str, int] | None, folder: str, listener: socket.socket | None
    ) -> socket.socket:
        assert self._parent
        if address:
            return await self._parent.ask_for_slot(address, None, folder)
        return await self._parent.ask_for_slot(protocol.NAMESPACE_GATEWAY, listener, folder)


def allow_many_files() -> None:
    """Each slot takes about eight descriptors, and many systems start a process with room for 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 65_536)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
