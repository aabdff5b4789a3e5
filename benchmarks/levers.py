"""Times each speed lever against doing without it, on the same answers.

python -m benchmarks.levers FILE [--answers 2]
"""

import random
import time
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch
from msgspec.structs import replace

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.nn.processor import Processor, choose_processor
from groundwire.detectors.sentence.aligner import Aligner
from groundwire.detectors.sentence.loading import tier_tuning
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.sentence.verifier import Verifier
from groundwire.detectors.training.data.examples import by_group, read_claims
from groundwire.detectors.training.fit.feature_cache import feed_whole
from groundwire.services.cli.labelled import read_examples

CPU = choose_processor(gpu_share=0)


def seconds(work):
    """Of one thread's processor time, in the second run: the first compiles kernels for each new shape."""
    work()
    began = time.process_time()
    work()
    return time.process_time() - began


def report(lever, without, using):
    print(f"{lever:48}{without:7.2f} s without{using:7.2f} s with{without / using:6.2f}x", flush=True)


def read(analyzer, answers, tokens, side_by_side=True):
    analyzer.sources.evict()
    tracks = [feed_whole(analyzer, index, e.question, claims).track for e, index, claims in answers]
    while True:
        for track in tracks:
            track.prepare()
        if not (grants := [(track, track.demand.sources or tokens) for track in tracks if any(track.demand)]):
            break
        analyzer.read(grants[: None if side_by_side else 1])
    for track in tracks:
        track.close()


def analyzer_levers(bundle, answers):
    profile, lens = bundle.manifest.profile, bundle.tensors("lens")["lens"]
    analyzer = Analyzer(profile, lens, CPU)
    usual = seconds(partial(read, analyzer, answers, 20))
    report("Streams share a step", seconds(partial(read, analyzer, answers, 20, side_by_side=False)), usual)
    report("Ten tokens a step, not one word", seconds(partial(read, analyzer, answers, 1)), usual)
    deep = Analyzer(replace(profile, analyzer=replace(profile.analyzer, layers=None)), lens, CPU)
    report("The analyzer's lower layers only", seconds(partial(read, deep, answers, 20)), usual)
    exact = Analyzer(profile, lens, Processor())
    report("The analyzer's products rounded", seconds(partial(read, exact, answers, 20)), usual)


def verifier_levers(bundle, asked):
    tier, tuning = bundle.manifest.profile.tiers[0], tier_tuning(bundle.tensors("entailment"), 0)

    def fresh(verifier, batches):
        for batch in batches:
            verifier.windows.clear()
            verifier.score(batch)

    verifier = Verifier(tier, tuning, CPU)
    usual = seconds(partial(fresh, verifier, [asked]))
    report(
        "The verifier reads each window once", seconds(partial(fresh, verifier, [[q] for q in asked])), usual
    )
    report(
        "The verifier's products rounded",
        seconds(partial(fresh, Verifier(tier, tuning, Processor()), [asked])),
        usual,
    )


def aligner_levers(bundle, asked):
    base, weights = bundle.manifest.profile.aligner, bundle.tensors("aligner")
    single, several = Aligner(base, weights, CPU, copies=None), Aligner(base, weights, CPU)
    report("Several masks in a copy", *(seconds(partial(a.score, asked)) for a in (single, several)))
    pointers = (np.concatenate([r["cosines"].argmax(-1) for r in a.score(asked)]) for a in (single, several))
    print(f"  both point at the same source token for {np.equal(*pointers).mean():.0%} of words")


@click.command(help=__doc__)
@click.argument("file")
@click.option("--answers", default=2)
@click.option("--bundle", default="small")
@torch.inference_mode()
def main(file, answers, bundle):
    torch.set_num_threads(1)
    bundle = Bundle.open(bundle)
    examples = [group[0] for group in by_group(read_examples((Path(file),), "test", {}))]
    random.Random(0).shuffle(examples)
    read_ones = [(e, *read_claims(e, bundle.manifest.profile)) for e in examples[:answers]]
    asked = [
        queries(index, claim, bundle.manifest.profile) for _, index, claims in read_ones for claim in claims
    ]
    verifier_levers(bundle, [roles["entailment"] for roles in asked if "entailment" in roles])
    aligner_levers(bundle, [roles["aligner"] for roles in asked if "aligner" in roles])
    analyzer_levers(bundle, read_ones)


if __name__ == "__main__":
    main()
