"""Start the stack in order, watch it, and stop it in the reverse order."""

import fcntl
import os
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from seatrial.core.errors import InputError
from seatrial.files.validate import read_spec
from seatrial.server.registry import RegistryFile, automation_of
from seatrial.server.serving import listen
from seatrial.server.stack.programs import Process, Program, answers, free_ports, write_private
from seatrial.server.stack.services import Services
from seatrial.team.processes import module_command
from seatrial.team.workers import monitor

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SECONDS_TO_STOP = 150


def run_stack(
    folder: Path | None,
    workers: int,
    port: int,
    registry: str | None,
    serving: list[str],
    say: Callable[[str], None],
) -> None:
    """Run the stack until a signal comes or one of its processes ends. `serving` holds more arguments of `serve`."""
    folder = (folder or _default_folder()).expanduser().absolute()
    withheld = (
        automation_of(read_spec(Path(registry), RegistryFile), Path(), "").variables if registry else set()
    )
    listen("127.0.0.1", port).close()
    chosen = _monitor_port()
    for number in _SIGNALS:
        signal.signal(number, signal.default_int_handler)
    with _held(folder), suppress(KeyboardInterrupt), ExitStack() as stack:
        services, url = Services(folder), f"http://127.0.0.1:{port}"
        running = stack.enter_context(_started(services.programs(), folder))
        write_private(
            folder / ".env", "".join(f"export {name}={value}\n" for name, value in services.variables.items())
        )
        stack.callback((folder / ".env").unlink, missing_ok=True)
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
        variables = {"SEATRIAL_URL": url} | inherited | services.variables
        spare, *others = free_ports(workers + 1)
        own = chosen or spare
        arguments = ["serve", f"--port={port}", *([f"--registry={registry}"] if registry else []), *serving]
        running = running + stack.enter_context(
            _started([_ours("server", arguments, variables, own)], folder)
        )
        variables = {name: value for name, value in variables.items() if name not in withheld}
        programs = [_ours(f"worker-{at}", ["worker"], variables, each) for at, each in enumerate(others, 1)]
        running += stack.enter_context(_started(programs, folder))
        say(
            f"The stack is up at {url}, with metrics at http://127.0.0.1:{own}/metrics and logs in {folder}/logs"
        )
        say(f"To use its store from another terminal: . {folder}/.env")
        while True:
            time.sleep(0.5)
            for process in running:
                process.require_running()
    say("The stack has stopped. Its data is kept.")


def _monitor_port() -> int | None:
    """Return the server's monitoring port, if the operator has fixed one for a scraper."""
    if not (address := os.environ.get(monitor.VARIABLE, "").strip()):
        return None
    host, _, port = address.rpartition(":")
    if host not in ("", "127.0.0.1", "localhost") or not (port.isdecimal() and 0 < int(port) < 65536):
        raise InputError(
            f"{monitor.VARIABLE} is {address!r}, and a stack listens on loopback only. Give 127.0.0.1:PORT."
        )
    return int(port)


def _default_folder() -> Path:
    """Return a data folder outside any project, whose agents could read it.

    Root's home is not used, because PostgreSQL's user cannot enter it.
    """
    data = "/var/lib" if os.geteuid() == 0 else os.environ.get("XDG_DATA_HOME") or "~/.local/share"
    return Path(data, "seatrial", "stack")


def _ours(name: str, arguments: list[str], variables: dict[str, str], port: int) -> Program:
    command = module_command("seatrial", *arguments)
    return Program(
        name, command, partial(answers, port, "/ready"), variables | {monitor.VARIABLE: f"127.0.0.1:{port}"}
    )


@contextmanager
def _held(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(0o711, parents=True, exist_ok=True)
        if any(folder.iterdir()) and not (folder / "stack.lock").exists():
            raise InputError(f"{folder} holds other files. Give --folder a new or empty one.")
        lock = (folder / "stack.lock").open("a")
        (folder / "logs").mkdir(0o700, exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    except OSError as error:
        raise InputError(
            f"Cannot keep a stack in {folder}: {error.strerror}. Give another --folder."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"The stack in {folder} is running already.") from None
        yield


@contextmanager
def _started(programs: Sequence[Program], folder: Path) -> Iterator[list[Process]]:
    processes: list[Process] = []
    try:
        for program in programs:
            processes.append(Process(program, folder / "logs"))
        for process in processes:
            process.wait_until_ready()
        yield list(processes)
    finally:
        _stop(processes)


def _stop(processes: Sequence[Process]) -> None:
    """Stop the processes. A further signal is forwarded, so workers drop their trials, but shutdown still completes."""

    def ask(*_: object) -> None:
        for process in processes:
            process.ask_to_stop()

    for number in _SIGNALS:
        signal.signal(number, ask)
    ask()
    for process in processes:
        process.wait(_SECONDS_TO_STOP)
