import click


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def command(shell: str) -> None:
    """Print the script that makes Tab complete commands and runs.

    Load the file from ~/.bashrc, or from ~/.zshrc after compinit. Fish finds its own.

    \b
    seatrial completion bash > ~/.seatrial.bash
    seatrial completion fish > ~/.config/fish/completions/seatrial.fish
    """
    from click.shell_completion import get_completion_class

    completion = get_completion_class(shell)
    assert completion
    root = click.get_current_context().find_root().command
    click.echo(completion(root, {}, "seatrial", "_SEATRIAL_COMPLETE").source())
