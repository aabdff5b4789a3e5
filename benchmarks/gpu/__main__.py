"""Checks every model against the CPU, and finds the most live streams that the GPU carries.

python -m benchmarks.gpu [--data FILE]

It needs neither Ray nor Kafka. Without a GPU it checks and loads the CPU's own fast formats.
"""

import sys
from itertools import cycle, islice
from typing import get_args

import click
import torch

from benchmarks.gpu import agreement, capacity
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.nn.loading import load_tokenizer, plain_tokenizer
from groundwire.detectors.nn.processor import Precision, Processor, choose_processor
from groundwire.services.bench.baseline import CADENCE, Baseline
from groundwire.services.bench.workload import Replayed, read_workload, replayed

_CHECKED_ANSWERS = 3
_BASELINE_ANSWERS = {"cpu": 2, "cuda": 64}
_MOST_ENGINES, _ENGINE_GPU_BYTES = 12, 8 << 30


def default_engines(processor: Processor) -> int:
    if not processor.is_gpu:
        return 1
    room = torch.cuda.mem_get_info()[1] // _ENGINE_GPU_BYTES
    return max(1, min(_MOST_ENGINES, torch.get_num_threads(), room))


def baseline_streams(name: str, processor: Processor, answers: list[Replayed], rate: float) -> float:
    """With full batches and no limit on its lag, so it is a ceiling."""
    baseline = Baseline(name, processor.device, processor.floats)
    chosen = list(islice(cycle(answers), _BASELINE_ANSWERS[processor.device.type]))
    baseline.once(chosen)  # warm-up
    return sum(len(answer.deltas) for answer in chosen) / baseline.at_cadence(chosen) / rate


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--data", type=click.Path(exists=True, dir_okay=False), help="In place of invented records.")
@click.option("--bundle", "bundle_name", default="small", help="A shipped bundle's name, or a folder.")
@click.option("--precision", type=click.Choice(get_args(Precision)), default="fast")
@click.option("--baseline", default="answerdotai/ModernBERT-base", help="The encoder whose shape is timed.")
@click.option("--engines", type=click.IntRange(1), help="Processes that share the GPU. Unset: what fits.")
@click.option("--rate", type=click.FloatRange(0, min_open=True), default=40.0, help="Tokens a second.")
@click.option("--lag-ms", type=click.FloatRange(0), default=150.0, help="The limit on p99 lag.")
@click.option("--most-streams", type=click.IntRange(1), default=4096, help="Where the search stops.")
def main(
    data: str | None,
    bundle_name: str,
    precision: Precision,
    baseline: str,
    engines: int | None,
    rate: float,
    lag_ms: float,
    most_streams: int,
) -> None:
    try:
        bundle = Bundle.open(bundle_name)
        records = read_workload(data, 1, lambda entry: click.echo(f"skipped {entry}", err=True))
    except (ValueError, OSError) as error:
        raise click.UsageError(str(error)) from None
    processor = choose_processor(precision)
    click.echo(f"The models run on {processor}. Their errors against fp32 on the CPU:")
    agreed = True
    for row in agreement.compare(bundle, processor, records[:_CHECKED_ANSWERS]):
        click.echo(f"  {row.output:22}{row.error:8.4f}  {'ok' if row.holds else f'FAILED: over {row.limit}'}")
        agreed &= row.holds
    if not agreed:
        sys.exit(1)

    tokenizer = plain_tokenizer(load_tokenizer(bundle.manifest.profile.analyzer))
    answers = [replayed(record, tokenizer) for record in records]
    fastest = choose_processor()
    rescored = baseline_streams(baseline, fastest, answers, rate)
    torch.cuda.empty_cache()
    engines = engines or default_engines(processor)
    setup = capacity.Setup(bundle_name, precision, engines, max(1, torch.get_num_threads() // engines))
    click.echo(f"Live streams at {rate:g} tokens a second, on {engines} engines:")
    with capacity.engines(setup, answers, rate) as run:

        def carries(streams: int) -> bool:
            _, p50, p99, unverified = run(streams)
            click.echo(f"  {streams:5}: lag p50 {p50:,.0f} ms, p99 {p99:,.0f} ms; {unverified} unverified")
            return p99 < lag_ms and not unverified

        carried = capacity.most_streams(carries, engines, most_streams)
    floats = str(fastest.floats).removeprefix("torch.")
    click.echo(f"Groundwire: {carried} streams with p99 lag under {lag_ms:g} ms")
    click.echo(f"Baseline, batched in {floats}, every {CADENCE} tokens: {rescored:.2f} streams at any lag")


if __name__ == "__main__":
    main()
