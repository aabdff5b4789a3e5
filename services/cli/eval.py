"""`groundwire eval`."""

import json
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import click

from groundwire.services.cli.labelled import FILE, data_options, print_figures, read_examples
from groundwire.services.cli.setting_options import setting_options, settings_from
from groundwire.services.settings import describe


@click.command("eval")
@data_options
@click.option(
    "--bundle", default="small", envvar="GROUNDWIRE_BUNDLE", help="A shipped bundle's name, or a folder."
)
@click.option("--threshold", type=click.FloatRange(0, 1, min_open=True), help="Instead of the bundle's own.")
@click.option("--live", is_flag=True, help="Run the models now, and leave the cache alone.")
@click.option(
    "--plot", type=click.Path(dir_okay=False, path_type=Path), default="eval.png", help="Where to draw."
)
@click.option(
    "--ablate",
    multiple=True,
    type=FILE,
    help="Training data: also train each method alone on it, and compare.",
)
@click.option(
    "--changed/--no-changed", default=True, help="Add copies of faithful answers with a source changed."
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@setting_options([setting for setting in describe() if setting.name.startswith("judge")])
def command(
    data: tuple[Path, ...],
    more_data: tuple[Path, ...],
    groups: dict[str, int],
    built_in: bool,
    cache: Path,
    bundle: str,
    threshold: float | None,
    live: bool,
    plot: Path,
    ablate: tuple[Path, ...],
    changed: bool,
    as_json: bool,
    columns: dict[str, str],
    **options: Any,
) -> None:
    """Report a bundle's accuracy on labelled answers, streamed through the engine."""
    from groundwire.detectors.bundle.bundle import Bundle
    from groundwire.detectors.nn.processor import choose_processor
    from groundwire.detectors.training.data.corpus import evaluation_corpus, training_corpus
    from groundwire.detectors.training.evaluate.evaluation import Evaluation
    from groundwire.services.judge.calls import JudgeCalls

    settings = settings_from(options)
    try:
        labelled = read_examples(data + more_data, "test", columns)
        evaluation = Evaluation(Bundle.open(bundle), labelled, cache, choose_processor(settings.precision))
        examples = evaluation_corpus(labelled, built_in, changed)
        with closing(JudgeCalls(settings, {})) if settings.judge else nullcontext() as judge:
            tables = {"tasks": evaluation.report(examples, threshold, live, plot, judge)}
        if ablate:
            tables["ablation"] = evaluation.ablation(
                training_corpus(read_examples(ablate, "train", columns), groups, built_in)
            )
    except (ValueError, OSError) as error:
        raise click.UsageError(str(error)) from None
    if as_json:
        click.echo(json.dumps(tables, indent=2))
        return
    for title, figures in tables.items():
        print_figures(figures, title.capitalize())
    click.echo(f"Drew {plot}")
