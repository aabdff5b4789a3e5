"""`--column`, for every command that reads a file of answers."""

from collections.abc import Sequence

import click

from groundwire.streaming.files.fields import FIELD_NAMES


def _columns(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    columns: dict[str, str] = {}
    for value in values:
        field, _, name = value.partition("=")
        if field not in FIELD_NAMES or not name:
            raise click.BadParameter(
                f"write FIELD=NAME, such as answer=reply. FIELD is one of {', '.join(FIELD_NAMES)}."
            )
        if columns.setdefault(field, name) != name:
            raise click.BadParameter(f"`{field}` is given twice.")
    return columns


column_option = click.option(
    "--column",
    "columns",
    multiple=True,
    metavar="FIELD=NAME",
    callback=_columns,
    help="Read a field from this column, as in answer=reply. May be repeated.",
)
