"""Turns settings into command-line options."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import click

from groundwire.services.settings import Setting, Settings, SettingsError, load_settings
from groundwire.streaming.log.connection import Connection

Command = TypeVar("Command", bound=Callable[..., Any])


def setting_options(settings: Iterable[Setting]) -> Callable[[Command], Command]:
    """Secrets get no option, as every user of a machine can read a command line."""

    def decorate(command: Command) -> Command:
        for setting in reversed([setting for setting in settings if not setting.is_secret]):
            flag = f"--{setting.name.replace('_', '-')}"
            is_flag = isinstance(setting.default, bool)
            click.option(
                f"{flag}/--no-{flag[2:]}" if is_flag else flag,
                setting.name,
                default=None,
                metavar="HOST:PORT" if setting.name == "kafka" else setting.name.split("_")[-1].upper(),
                help=setting.description + (f"  [default: {setting.default}]" if setting.default else ""),
            )(command)
        return command

    return decorate


def settings_from(options: Mapping[str, Any]) -> Settings:
    try:
        return load_settings(options)
    except SettingsError as error:
        raise click.UsageError(str(error)) from None


def connection_from(options: Mapping[str, Any]) -> Connection:
    connection = settings_from(options).connection
    if connection is None:
        raise click.UsageError("Give --kafka HOST:PORT, or set GROUNDWIRE_KAFKA.")
    return connection
