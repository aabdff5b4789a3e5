"""Figures as a table in the terminal."""

from collections.abc import Callable, Mapping

Columns = Mapping[str, Mapping[str, float | None]]


def print_table(columns: Columns, title: str, cell: Callable[[str, float], str]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table("", title=title)
    for heading in columns:
        table.add_column(Text("".join(filter(str.isprintable, heading))), justify="right")
    for name in next(iter(columns.values())):
        values = (figures[name] for figures in columns.values())
        table.add_row(
            Text(name.replace("_", " ")), *("-" if value is None else cell(name, value) for value in values)
        )
    # Wider than the terminal if need be: a figure cut short would mislead.
    Console(width=max(Console().width, 36 + 12 * len(columns))).print(table)
