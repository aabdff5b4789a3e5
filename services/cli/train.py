"""`groundwire train`."""

import logging
from pathlib import Path

import click
from click.core import ParameterSource

from groundwire.detectors.bundle.profiles import PROFILES
from groundwire.services.cli.labelled import data_options, print_figures, read_examples


@click.command("train")
@data_options
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="bundle", help="The folder to write."
)
@click.option(
    "--profile", default="small", help=f"{', '.join(PROFILES)}, or a JSON file with a profile's fields."
)
@click.option("--analyzer", metavar="NAME", help="Another Llama-family model, by hub name or folder.")
@click.option("--layers", type=click.IntRange(1), help="How many of the analyzer's layers to run.")
@click.option(
    "--reuse",
    metavar="BUNDLE",
    help="Adapt this bundle's fusion to your answers, with no built-in data unless it is asked for.",
)
@click.option("--name", help="The `model` in its verdicts.  [default: the profile's name and -own]")
@click.option(
    "--lessons",
    type=click.IntRange(2),
    help="How many groups of sentences the verifier learns from.  [default: up to 6,000; on a GPU 60,000]",
)
@click.option("--epochs", type=click.IntRange(1), default=4)
@click.option(
    "--false-alarms",
    type=click.FloatRange(0, 1),
    default=0.15,
    help="The default threshold flags at most this share of faithful validation answers.",
)
def command(
    data: tuple[Path, ...],
    more_data: tuple[Path, ...],
    groups: dict[str, int],
    built_in: bool,
    cache: Path,
    out: Path,
    profile: str,
    analyzer: str | None,
    layers: int | None,
    reuse: str | None,
    name: str | None,
    lessons: int | None,
    epochs: int,
    false_alarms: float,
    columns: dict[str, str],
) -> None:
    """Train a bundle on labelled answers. A stopped run goes on from its cache."""
    from groundwire.detectors.bundle.bundle import Bundle
    from groundwire.detectors.bundle.profiles import choose_profile
    from groundwire.detectors.nn.processor import choose_processor
    from groundwire.detectors.training.data.corpus import adapting_corpus, training_corpus
    from groundwire.detectors.training.evaluate.before_and_after import conclusion, held_out_figures
    from groundwire.detectors.training.fit import train
    from groundwire.services.settings import load_settings

    if reuse and (analyzer or layers):
        raise click.UsageError(
            "--reuse keeps that bundle's analyzer, so --analyzer and --layers cannot go with it"
        )
    logging.basicConfig(format="%(message)s")
    logging.getLogger("groundwire").setLevel(logging.INFO)
    try:
        labelled, base = (
            read_examples(data + more_data, "train", columns),
            Bundle.open(reuse) if reuse else None,
        )
        if base:
            if base.folder.resolve() == out.resolve():
                raise ValueError(
                    "--out would overwrite the bundle that --reuse names, which may be the better"
                )
            is_asked = click.get_current_context().get_parameter_source("built_in") != ParameterSource.DEFAULT
            corpus, held_out = adapting_corpus(labelled, groups, built_in and is_asked)
        else:
            corpus = training_corpus(labelled, groups, built_in)
        train.check_corpus(corpus)
        out.mkdir(parents=True, exist_ok=True)  # better to fail now than after hours
        processor = choose_processor(load_settings().precision)
        if base:
            features = train.reuse_upstream(base, cache, processor)
        else:
            features = train.train_upstream(
                choose_profile(profile, analyzer, layers), corpus, cache, processor, lessons
            )
        bundle = train.train_fusion(
            features,
            *train.read_corpus(features, corpus),
            out,
            name=name or f"{features.profile.name}-own",
            epochs=epochs,
            most_false_alarms=false_alarms,
            base=base,
        )
    except (ValueError, OSError) as error:
        raise click.UsageError(str(error)) from None
    print_figures(
        bundle.manifest.validation, f"Validation, at threshold {bundle.manifest.decision.threshold}"
    )
    if base:
        before, after = (held_out_figures(own, features, held_out) for own in (base, bundle))
        print_figures({"Before": before, "After": after}, f"{len(held_out):,} held-out answers")
        click.echo(conclusion(before, after))
    click.echo(f"Wrote {out}. Use it with --bundle {out.resolve()}")
