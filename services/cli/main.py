"""The `groundwire` command."""

from importlib import import_module

import click

# Each is `command` in the module of that name.
_COMMANDS = ("demo", "check", "serve", "send", "tail", "schema", "train", "eval", "calibrate", "bench")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"groundwire.services.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="groundwire")
def main() -> None:
    """Find the spans of a streaming LLM answer that its sources do not support."""
