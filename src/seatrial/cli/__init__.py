"""The `seatrial` command. Each public module here is one command, and imports what it needs when run."""

import atexit
import errno
import gc
import importlib
import io
import os
import pkgutil
import sys
from collections.abc import Iterator
from typing import Any

import click

_SHORTAGES = {
    errno.ENOSPC: "Free some space where the output and the store go.",
    errno.EMFILE: "Raise the limit with `ulimit -n`, or lower --concurrency.",
}


class _NonEmpty(click.types.StringParamType):
    """Rejects empty text. An unset variable in a CI script gives that, and must not switch an option off."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not value.strip():
            self.fail("It is empty. Give it a value, or leave it out.", param, ctx)
        return value


def parameters_of(command: click.Command) -> Iterator[click.Parameter]:
    """Yield the parameters of a command and of its subcommands."""
    yield from command.params
    for each in command.commands.values() if isinstance(command, click.Group) else ():
        yield from parameters_of(each)


def load_command(name: str) -> click.Command:
    module = "import_" if name == "import" else name
    command: click.Command = importlib.import_module(f"{__name__}.{module}").command
    for parameter in parameters_of(command):
        if parameter.type is click.STRING and parameter.default != "":
            parameter.type = _NonEmpty()
    return command


def _open_closed_streams() -> None:
    """Point a closed standard stream at nothing. The next file opened would take its number, and its output."""
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            os.fstat(number)
        except OSError:
            nothing = os.open(os.devnull, os.O_RDWR)  # It gets the lowest free number, which is this one.
            os.set_inheritable(nothing, True)
            setattr(sys, name, os.fdopen(nothing, "w" if number else "r", encoding="utf-8", closefd=False))


def _shortage(error: BaseException | None) -> str | None:
    """Say what the machine ran out of, if that is what caused `error`."""
    while error:
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return f"{os.strerror(error.errno)}. {_SHORTAGES[error.errno]}"
        error = (
            error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
        )
    return None


class _Commands(click.Group):
    def main(self, *args: Any, **options: Any) -> Any:
        _open_closed_streams()
        return super().main(*args, **options)

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = pkgutil.iter_modules(__path__)
        return sorted(module.name.removesuffix("_") for module in modules if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command = load_command(cmd_name)
        if ctx.resilient_parsing:
            from seatrial.cli._completing import add_completion

            for parameter in parameters_of(command):
                add_completion(parameter)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        try:
            return super().resolve_command(ctx, args)
        except click.NoSuchCommand as error:
            # click suggests only from commands that are loaded.
            known = self.list_commands(ctx)
            raise click.NoSuchCommand(error.command_name, possibilities=known, ctx=ctx) from None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from seatrial.cli._contents import by_section, summary

        commands = {name: each for name in self.list_commands(ctx) if (each := self.get_command(ctx, name))}
        widest = max(map(len, commands))
        for section, names in by_section(list(commands)).items():
            if names:
                with formatter.section(section):
                    formatter.write_dl([(name.ljust(widest), summary(commands[name])) for name in names])

    def invoke(self, ctx: click.Context) -> Any:
        """Keep exit code 1 for `block`: Python and click would use it for any crash or Ctrl-C."""
        from seatrial.core.errors import PlatformError, SeatrialError

        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit):
            raise
        except SeatrialError as error:
            click.echo(f"Error: {error}", err=True)
            ctx.exit(error.exit_code)
        except (KeyboardInterrupt, click.Abort) as interrupt:
            click.echo(str(interrupt) or "Interrupted.", err=True)
            ctx.exit(130)
        except BrokenPipeError:
            ctx.exit(141)
        except Exception as error:
            if shortage := _shortage(error):
                click.echo(f"Error: {shortage} Finished trials are in the store.", err=True)
                try:
                    sys.stdout.flush()
                except OSError:
                    sys.stdout = None  # Or Python would try again as it exits, and change the exit code.
                ctx.exit(PlatformError.exit_code)
            import traceback

            traceback.print_exc()
            click.echo("Error: Seatrial itself failed. Finished trials are in the store.", err=True)
            ctx.exit(PlatformError.exit_code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="seatrial")
def main() -> None:
    """Is this version of your agent safe to ship?

    \b
    seatrial init
    seatrial run suite.yaml
    seatrial run suite.yaml --baseline-ref HEAD
    seatrial run --help

    Exit codes: 0 ship or done, 1 block, 2 bad usage or input, 3 review, 4 platform failure.
    """
    # A command makes many small objects and few cycles, so the collector's default pace, and its last
    # pass as Python exits, would take a fifth of a short run.
    gc.set_threshold(50_000, 20)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
