"""`groundwire bench`."""

import json
from pathlib import Path

import click

from groundwire.services.cli.tables import print_table

_PARTS = ("cost", "position", "overhead", "throughput", "load")


@click.command("bench")
@click.argument("parts", nargs=-1, type=click.Choice((*_PARTS, "proxy")))
@click.option(
    "--data",
    type=click.Path(exists=True, dir_okay=False),
    help="Records to replay, instead of invented ones.",
)
@click.option(
    "--answers", type=click.IntRange(1), default=6, help="How many are costed; 4 times that for throughput."
)
@click.option(
    "--source-times", type=click.IntRange(1), default=1, help="Make the sources this many times as long."
)
@click.option(
    "--streams", type=click.IntRange(1), multiple=True, default=(1, 2, 4), help="Live streams; repeatable."
)
@click.option(
    "--rate", type=click.FloatRange(0, min_open=True), default=40.0, help="Each stream's tokens a second."
)
@click.option("--kafka", metavar="HOST:PORT", help="Also load a running service through Kafka.")
@click.option("--url", help="Also load a running service through its WebSocket.")
@click.option(
    "--upstream-port",
    default=8499,
    help="For `proxy`: the service's upstream must be http://127.0.0.1:PORT/v1, which the benchmark serves.",
)
@click.option("--bundle", help="A shipped bundle's name, or a folder.")
@click.option("--baseline", default="answerdotai/ModernBERT-base", help="The encoder whose shape is timed.")
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), default="lag.png", help="Lag against load."
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
def command(
    parts: tuple[str, ...],
    data: str | None,
    answers: int,
    source_times: int,
    streams: tuple[int, ...],
    rate: float,
    kafka: str | None,
    url: str | None,
    upstream_port: int,
    bundle: str | None,
    baseline: str,
    plot: Path,
    as_json: bool,
) -> None:
    """Time Groundwire against re-scoring, and under load. Runs all but `proxy` unless parts are named."""
    from groundwire.services.bench import workload
    from groundwire.services.bench.run import Bench
    from groundwire.services.settings import load_settings
    from groundwire.streaming.client.errors import TransportError

    tables = {}
    try:
        records = workload.read_workload(
            data, source_times, lambda entry: click.echo(f"skipped {entry}", err=True)
        )
        bench = Bench(load_settings({"kafka": kafka, "bundle": bundle}), records, answers, baseline, url)
        click.echo(f"The models run on {bench.processor}.", err=True)
        arguments: dict[str, tuple[object, ...]] = {
            "load": (streams, rate, plot),
            "proxy": (rate, upstream_port),
        }
        for part in parts or _PARTS:
            click.echo(f"Measuring {part}...", err=True)
            tables[part] = getattr(bench, part)(*arguments.get(part, ()))
            if not as_json:
                print_table(
                    tables[part], part.capitalize(), lambda _, value: f"{value:,.{0 if value >= 100 else 2}f}"
                )
    except (ValueError, OSError, TransportError) as error:
        raise click.UsageError(str(error)) from None
    if as_json:
        click.echo(json.dumps(tables, indent=2))
