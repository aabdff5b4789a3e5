"""`groundwire calibrate`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from groundwire.services.cli.columns import column_option
from groundwire.services.cli.labelled import FILE, read_examples
from groundwire.services.cli.local_guard import bundle_option
from groundwire.services.cli.setting_options import settings_from

if TYPE_CHECKING:
    from groundwire.detectors.training.evaluate.thresholds import Calibrated, Share


@click.command("calibrate")
@click.argument("files", nargs=-1, required=True, type=FILE, metavar="FILE...")
@click.option(
    "--false-alarms",
    "budget",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.05,
    help="The share of faithful answers that may be flagged.",
)
@click.option(
    "--plot",
    type=click.Path(dir_okay=False, path_type=Path),
    default="calibration.png",
    help="Where to draw.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@column_option
@bundle_option
def command(
    files: tuple[Path, ...], budget: float, plot: Path, as_json: bool, columns: dict[str, str], **options: Any
) -> None:
    """Find the threshold for a false-alarm budget.

    FILE is read as by `check`. Each record also has `faithful`, true or false, and may have a `weight`.
    """
    from groundwire.detectors.bundle.bundle import Bundle
    from groundwire.detectors.detector import load_detector
    from groundwire.detectors.nn.processor import choose_processor
    from groundwire.detectors.training.evaluate.evaluation import stream_examples
    from groundwire.detectors.training.evaluate.plots import draw_thresholds
    from groundwire.detectors.training.evaluate.thresholds import Scored, calibrate, require_labels
    from groundwire.streaming.engine.engine import Engine

    if math.isnan(budget):
        raise click.BadParameter("it is not a number.", param_hint="--false-alarms")
    settings = settings_from(options)
    try:
        examples = read_examples(files, "test", columns)
        require_labels(sum(example.faithful for example in examples), budget)
        detector = load_detector(Bundle.open(settings.bundle), choose_processor(settings.precision))
        checked = [p for p in stream_examples(Engine(detector), examples) if not p.unverified]
        faithful, wrong = (
            Scored.of([p for p in checked if p.example.faithful is own]) for own in (True, False)
        )
        found = calibrate(faithful, wrong, budget)
        unverified = len(examples) - len(checked)
        if as_json:
            click.echo(msgspec.json.encode(msgspec.to_builtins(found) | {"unverified": unverified}))
        else:
            _print(found, unverified)
        if found.warning:
            click.echo(found.warning, err=True)
        draw_thresholds(faithful, wrong, found, plot)  # last, so that a wrong path loses no figure
    except (ValueError, OSError) as error:
        raise click.UsageError(str(error)) from None
    click.echo(f"Drew {plot}", err=True)


def _print(found: "Calibrated", unverified: int) -> None:
    def line(own: "Share | None", count: int, kind: str) -> str:
        if own is None:
            return f"unknown: no answer is labelled {kind}"
        return f"{own.share:.1%} of {count:,} {kind} answers (95% interval {own.low:.1%} to {own.high:.1%})"

    click.echo(f"Threshold     {found.threshold:g}, for a budget of {found.budget * 100:g}%")
    click.echo(f"False alarms  {line(found.false_alarms, found.faithful, 'faithful')}")
    click.echo(f"Caught        {line(found.caught, found.wrong, 'wrong')}")
    if unverified:
        click.echo(f"Left out      {unverified:,} that end `unverified` at any threshold")
    click.echo(f"Use it with: groundwire serve --threshold {found.threshold:g}")
