"""Times each speed lever against doing without it, on the same answers.

python -m benchmarks.levers FILE [--answers 2]
"""

import random
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import click
import numpy as np
import torch
import transformers
from msgspec.structs import replace

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.nn.linear import Int8Linear
from groundwire.detectors.nn.loading import load_model, load_tokenizer
from groundwire.detectors.sentence.aligner import Aligner
from groundwire.detectors.sentence.entailment import Entailment
from groundwire.detectors.sentence.queries import queries
from groundwire.detectors.training.data.examples import by_group, read_claims
from groundwire.detectors.training.fit.feature_cache import feed_whole
from groundwire.services.cli.labelled import read_examples

CPU = torch.device("cpu")


def seconds(work):
    """Of one thread's processor time, in the second run: the first compiles kernels for each new shape."""
    work()
    began = time.process_time()
    work()
    return time.process_time() - began


def report(lever, without, using):
    print(f"{lever:48}{without:7.2f} s without{using:7.2f} s with{without / using:6.2f}x", flush=True)


def read(analyzer, answers, tokens, side_by_side=True):
    analyzer.prompts.evict()
    tracks = [feed_whole(analyzer, index, e.question, claims).track for e, index, claims in answers]
    while demands := [(track, track.demand()) for track in tracks if any(track.demand())]:
        analyzer.read(
            [(track, sources or tokens) for track, (sources, _) in demands[: None if side_by_side else 1]]
        )
    for track in tracks:
        track.close()


def analyzer_levers(bundle, answers):
    profile, lens = bundle.manifest.profile, bundle.tensors("lens")["lens"]
    analyzer = Analyzer(profile, lens, CPU, 1 << 30)
    usual = seconds(partial(read, analyzer, answers, 20))
    report("Streams share a step", seconds(partial(read, analyzer, answers, 20, side_by_side=False)), usual)
    report("Ten tokens a step, not one word", seconds(partial(read, analyzer, answers, 1)), usual)
    deep = Analyzer(replace(profile, analyzer=replace(profile.analyzer, layers=None)), lens, CPU, 1 << 30)
    report("The analyzer's lower layers only", seconds(partial(read, deep, answers, 20)), usual)
    # Inductor cannot take packed weights as inputs, and a GPU has none.
    with patch("torch.backends.mkldnn.is_available", return_value=False):
        unpacked = Analyzer(profile, lens, CPU, 1 << 30)
    report("Weights kept packed", seconds(partial(read, unpacked, answers, 20)), usual)
    unpacked.model.compile()
    report("torch.compile in place of packing", usual, seconds(partial(read, unpacked, answers, 20)))


def entailment_levers(bundle, asked):
    base, adapters = bundle.manifest.profile.entailment, bundle.tensors("entailment")
    model, tokenizer = (
        load_model(transformers.AutoModelForSequenceClassification, base, CPU),
        load_tokenizer(base),
    )
    plain = seconds(lambda: [model(**tokenizer(q.context, q.text, return_tensors="pt")) for q in asked])
    exact, rounded = (
        seconds(partial(Entailment(base, adapters, CPU, exact=flag).score, asked)) for flag in (True, False)
    )
    report("DeBERTa's positions once, and fused projections", plain, exact)
    report("int8 for DeBERTa", exact, rounded)


def aligner_levers(bundle, asked):
    base, weights = bundle.manifest.profile.aligner, bundle.tensors("aligner")
    single, several = Aligner(base, weights, CPU, copies=None), Aligner(base, weights, CPU)
    report("Several masks in a copy", *(seconds(partial(a.score, asked)) for a in (single, several)))
    pointers = (np.concatenate([r["cosines"].argmax(-1) for r in a.score(asked)]) for a in (single, several))
    print(f"  both point at the same source token for {np.equal(*pointers).mean():.0%} of words")


def onnx_lever():
    """One of DeBERTa's products. Needs `onnx` and `onnxruntime`."""
    import onnxruntime
    from onnx import helper, numpy_helper

    weight, rows = torch.randn(1536, 384), torch.randn(170, 384)
    constants = {"weight": (20 * weight.T).numpy().astype(np.int8), "scale": np.ones(1536, np.float32)}
    graph = helper.make_graph(
        [helper.make_node("DynamicQuantizeMatMul", ["rows", *constants], ["out"], domain="com.microsoft")],
        "product",
        *([helper.make_tensor_value_info(name, 1, [170, n])] for name, n in (("rows", 384), ("out", 1536))),
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
    session, ours = onnxruntime.InferenceSession(model, options), Int8Linear(weight, None)
    report(
        "ONNX Runtime for an int8 product",
        seconds(lambda: [ours(rows)[0, 0].item() for _ in range(500)]),
        seconds(lambda: [session.run(None, {"rows": rows.numpy()})[0][0, 0] for _ in range(500)]),
    )


@click.command(help=__doc__)
@click.argument("file")
@click.option("--answers", default=2)
@click.option("--bundle", default="small")
@click.option("--onnx", is_flag=True, help="Also time ONNX Runtime, which must be installed.")
@torch.inference_mode()
def main(file, answers, bundle, onnx):
    torch.set_num_threads(1)
    bundle = Bundle.open(bundle)
    examples = [group[0] for group in by_group(read_examples((Path(file),), "test"))]
    random.Random(0).shuffle(examples)
    read_ones = [(e, *read_claims(e, bundle.manifest.profile)) for e in examples[:200]]
    gated = [
        bool(queries(index, claim, bundle.manifest.profile))
        for _, index, claims in read_ones
        for claim in claims
    ]
    print(f"The encoders skip {1 - np.mean(gated):.0%} of {len(gated)} sentences")
    asked = [
        queries(index, claim, bundle.manifest.profile)
        for _, index, claims in read_ones[:answers]
        for claim in claims
    ]
    entailment_levers(bundle, [roles["entailment"] for roles in asked if "entailment" in roles])
    aligner_levers(bundle, [roles["aligner"] for roles in asked if "aligner" in roles])
    analyzer_levers(bundle, read_ones[:answers])
    if onnx:
        onnx_lever()


if __name__ == "__main__":
    main()
