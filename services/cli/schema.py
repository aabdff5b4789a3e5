"""`groundwire schema`."""

import json

import click

from groundwire.streaming.client.schema import event_schema


@click.command("schema")
def command() -> None:
    """Print the events' JSON Schema."""
    click.echo(json.dumps(event_schema(), indent=2))
