import click

from seatrial.cli._shared import console, finish


@click.command("paraphrase")
@click.argument("suite_file", metavar="SUITE")
@click.option("--model", required=True, metavar="PROVIDER:MODEL", help="The model that rewords.")
@click.option(
    "--variants", default=2, type=click.IntRange(1, 20), metavar="N", help="How many for each case."
)
def command(suite_file: str, model: str, variants: int) -> None:
    """Have a model reword each case's input.

    The rewordings go into the suite's `paraphrases` file.

    Exits 3 if some case got fewer variants than were asked for.

    \b
    seatrial paraphrase suite.yaml --model openai:MODEL --variants 3
    """
    from seatrial.authoring.paraphrase import paraphrase_suite
    from seatrial.core.held_out import without_held_out
    from seatrial.core.text import counted, some_of
    from seatrial.report.terminal import plain
    from seatrial.runner.project import load_suite

    suite = without_held_out(load_suite(suite_file, paraphrases=False))
    done = finish(paraphrase_suite(suite, model, variants))
    out = console()
    written = f"Wrote {counted(done.written, 'variant')} to {done.path}, and kept {done.kept:,}."
    out.print(plain(f"{written} A model wrote them: read them before you gate on them."))
    if done.short:
        why = "the model repeated itself, or changed a number, an identifier or quoted text"
        out.print(plain(f"Too few for {some_of(done.short)}: {why}.", "yellow"))
        raise click.exceptions.Exit(3)
