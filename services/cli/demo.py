"""`groundwire demo`."""

import click

from groundwire.services.cli.local_guard import bundle_option, local_guard


@click.command("demo")
@bundle_option
def command(bundle: str | None) -> None:
    """Stream a few invented answers through the guard, and repair one. Needs no broker."""
    from rich.console import Console

    from groundwire.services.demo import load_examples, play, play_repair

    click.echo("Loading the models. The first run downloads them from Hugging Face.", err=True)
    console = Console(highlight=False)
    with local_guard(bundle) as guard:
        for example in (examples := load_examples()):
            play(example, guard, console)
        play_repair(examples[0], guard, console)
    console.print("\nNext: [bold]groundwire check FILE[/] on your own answers, or [bold]groundwire serve[/].")
