"""The embedded guard, for the commands that run one."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import click

from groundwire.services.cli.setting_options import setting_options
from groundwire.services.settings import describe

if TYPE_CHECKING:
    from groundwire.services.guard import Guard

bundle_option = setting_options([setting for setting in describe() if setting.name == "bundle"])


class CannotCheck(click.ClickException):
    exit_code = 2


@contextmanager
def local_guard(bundle: str | None) -> Iterator["Guard"]:
    from groundwire.services.guard import Guard
    from groundwire.streaming.client.errors import GuardError

    try:
        guard = Guard(bundle=bundle)
    except (
        ValueError,
        OSError,
    ) as error:  # a wrong setting or bundle, or a base model that cannot be fetched
        raise CannotCheck(f"cannot load the models: {error}") from None
    try:
        with guard:
            yield guard
    except GuardError as error:
        raise CannotCheck(str(error)) from None
