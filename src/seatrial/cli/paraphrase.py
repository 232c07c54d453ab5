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
    from seatrial.authoring.paraphrase import paraphrase_suite, print_reworded
    from seatrial.core.held_out import without_held_out
    from seatrial.runner.project import load_suite

    suite = without_held_out(load_suite(suite_file, paraphrases=False))
    done = finish(paraphrase_suite(suite, model, variants))
    print_reworded(console(), done)
    if done.short:
        raise click.exceptions.Exit(3)
