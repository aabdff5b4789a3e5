"""What `train` and `eval` share: their data options, and their tables."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

import click

from groundwire.services.cli.columns import column_option
from groundwire.services.cli.tables import Columns, print_table

if TYPE_CHECKING:
    from groundwire.detectors.training.data.examples import Example

Command = TypeVar("Command", bound=Callable[..., None])
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_COUNTS = ("words_to_alert",)
_FRACTIONS = ("token_auc", "token_ap")


def _default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "groundwire" / "features"


def _limits(_context: click.Context, _option: click.Parameter, values: Sequence[str]) -> dict[str, int]:
    pairs = [value.partition("=") for value in values]
    if not all(count.isdecimal() for _, _, count in pairs):
        raise click.BadParameter("write TASK=N, such as QA=400")
    return {task: int(count) for task, _, count in pairs}


def data_options(command: Command) -> Command:
    """`--data A B` gives A to the option and B to the argument."""
    for decorate in (
        click.argument("more_data", nargs=-1, type=FILE, metavar="[FILE]..."),
        column_option,
        click.option(
            "--cache",
            type=click.Path(file_okay=False, path_type=Path),
            default=_default_cache,
            show_default="~/.cache/groundwire/features",
            help="Where features are kept between runs.",
        ),
        click.option(
            "--built-in/--no-built-in", default=True, help="Add the sets that come with the package."
        ),
        click.option(
            "--groups",
            multiple=True,
            metavar="TASK=N",
            callback=_limits,
            help="Train the fusion on only N groups of a task: those that are cheapest to cache.",
        ),
        click.option(
            "--data",
            multiple=True,
            required=True,
            type=FILE,
            help="Labelled records, or RAGTruth's two files. More files may follow.",
        ),
    ):
        command = decorate(command)
    return command


def read_examples(
    paths: Sequence[Path], split: Literal["train", "test"], columns: Mapping[str, str] = {}
) -> "list[Example]":
    from groundwire.detectors.training.data.labelled_files import read_labelled

    examples = read_labelled(
        paths, split, lambda problem: click.echo(f"skipped {problem}", err=True), columns
    )
    if not examples:
        raise click.UsageError(f"no labelled answers for the {split} split in {', '.join(map(str, paths))}")
    return examples


def print_figures(columns: Columns, title: str) -> None:
    def cell(name: str, value: float) -> str:
        return f"{value:g}" if name in _COUNTS else f"{value:.3f}" if name in _FRACTIONS else f"{value:.1%}"

    print_table(columns, title, cell)
