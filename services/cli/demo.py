"""`groundwire demo`."""

import click

from groundwire.services.cli.local_guard import bundle_option, local_guard


@click.command("demo")
@bundle_option
def command(bundle: str | None) -> None:
    """Stream a few invented answers through the guard. Needs no broker."""
    from rich.console import Console

    from groundwire.services.demo import load_examples, play

    click.echo("Loading the models. The first run downloads them from Hugging Face.", err=True)
    console = Console(highlight=False)
    with local_guard(bundle) as guard:
        for example in load_examples():
            play(example, guard, console)
    console.print("\nNext: [bold]groundwire check FILE[/] on your own answers, or [bold]groundwire serve[/].")
