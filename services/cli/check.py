"""`groundwire check`."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain, tee
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, get_args

import click

from groundwire.services.cli.columns import column_option
from groundwire.services.cli.local_guard import CannotCheck, bundle_option, local_guard
from groundwire.streaming.events import Offsets, Policy
from groundwire.streaming.files.entries import BadEntry, UnreadableFile
from groundwire.streaming.files.records import Record, read_records

if TYPE_CHECKING:
    from groundwire.services.report.run import RunReport

_COUNTED_BYTES = 20_000_000
_FAILING = {"flagged": ("flagged", "blocked"), "blocked": ("blocked",), "unverified": ("unverified",)}


@click.command("check")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--json", "as_json", is_flag=True, help="Print one line of JSON for each record.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report here.")
@click.option("--csv", type=click.Path(dir_okay=False, path_type=Path), help="Also write a table here.")
@column_option
@click.option("--chunk", type=click.IntRange(min=1), metavar="N", help="Feed N characters at a time.")
@click.option(
    "--policy", type=click.Choice(get_args(Policy)), default="flag", help="`block` stops at a flag."
)
@click.option("--offsets", type=click.Choice(get_args(Offsets)), default="chars", help="The unit of offsets.")
@click.option("--threshold", type=click.FloatRange(0, 1, min_open=True), help="In place of the bundle's.")
@click.option(
    "--fail-on",
    type=click.Choice(list(_FAILING)),
    multiple=True,
    help="Exit with 1 if a record ends so; `flagged` includes `blocked`. May be repeated.",
)
@click.option("--in-flight", type=click.IntRange(1, 1024), default=8, help="Records checked together.")
@bundle_option
def command(
    file: str,
    as_json: bool,
    html: Path | None,
    csv: Path | None,
    columns: dict[str, str],
    chunk: int | None,
    policy: Policy,
    offsets: Offsets,
    threshold: float | None,
    fail_on: tuple[str, ...],
    in_flight: int,
    bundle: str | None,
) -> None:
    """Check the answers in FILE against their sources.

    FILE is JSON Lines, JSON, CSV, TSV, Parquet or .xlsx; - is standard input. A record is {id?, question?,
    sources, answer}, {id?, messages, sources?, answer}, or a row of a Ragas, DeepEval, Phoenix or Azure
    export. One that cannot be read is named on standard error, the others go on, and the exit status is 2.
    """
    from groundwire.services.report.page import Page
    from groundwire.services.report.run import RunReport
    from groundwire.services.report.sheet import Sheet

    if threshold is not None and not threshold > 0:  # click lets NaN through
        raise click.BadParameter("it is not a number.", param_hint="--threshold")
    _refuse_overwriting(file, html, csv)
    with ExitStack() as stack:
        page = Page(_create(stack, html, "utf-8"), os.path.basename(_name(file)), offsets) if html else None
        sheet = Sheet(_create(stack, csv, "utf-8-sig")) if csv else None  # Excel needs the BOM
        report = stack.enter_context(
            RunReport(as_json=as_json, unit=offsets, page=page, sheet=sheet, total=_count(file, columns))
        )
        entries = _records(file, columns, report)
        if first := next(entries, None):  # before the models load, so that a wrong file is refused at once
            sent, shown = tee(chain([first], entries))
            results = stack.enter_context(local_guard(bundle)).check_many(
                (record for _, record in sent),
                in_flight=in_flight,
                chunk=chunk,
                policy=policy,
                offsets=offsets,
                threshold=threshold,
            )
            for result, (place, record) in zip(results, shown, strict=True):
                report.add(place, record, result)
    failed = any(status in _FAILING[choice] for choice in fail_on for status in report.statuses)
    sys.exit(2 if report.problems else int(failed))


def _records(file: str, columns: dict[str, str], report: "RunReport") -> Iterator[tuple[str, Record]]:
    try:
        for entry in read_records(file, columns):
            if isinstance(entry, BadEntry):
                report.add_problem(f"{_name(file)}, {entry}")
            else:
                yield entry
    except UnreadableFile as error:  # the records in flight still get their results
        report.add_problem(str(error))


def _refuse_overwriting(file: str, html: Path | None, csv: Path | None) -> None:
    for option, path in (("--html", html), ("--csv", csv)):
        if path and file != "-" and path.exists() and path.samefile(file):
            raise click.BadParameter("it would overwrite FILE.", param_hint=option)
    if html and csv and html.resolve() == csv.resolve():
        raise click.BadParameter("it would overwrite the HTML report.", param_hint="--csv")


def _create(stack: ExitStack, path: Path, encoding: str) -> TextIO:
    try:
        return stack.enter_context(path.open("w", encoding=encoding, errors="replace", newline=""))
    except OSError as error:
        raise CannotCheck(f"cannot write {path}: {error.strerror}") from None


def _count(file: str, columns: dict[str, str]) -> int | None:
    """For the progress bar, where reading the file twice is possible and quick."""
    if (
        sys.stderr.isatty()
        and file != "-"
        and os.path.isfile(file)
        and os.path.getsize(file) < _COUNTED_BYTES
    ):
        with suppress(UnreadableFile):
            return sum(1 for _ in read_records(file, columns))
    return None


def _name(file: str) -> str:
    return "standard input" if file == "-" else file
