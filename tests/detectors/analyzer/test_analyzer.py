"""The packed, cached pass against plain transformers."""

import random

import pytest
import torch
import transformers
from msgspec.structs import replace

from groundwire.detectors.analyzer.analyzer import Analyzer
from groundwire.detectors.analyzer.attention import TiledAttention
from groundwire.detectors.analyzer.track import Batch
from groundwire.detectors.bundle.profiles import PROFILES, BaseModel
from groundwire.detectors.nn.loading import load_config
from groundwire.detectors.nn.processor import Processor, choose_processor
from groundwire.streaming.segmenter import split_words
from tests.conftest import NO_GPU

CPU = Processor()
NAMES = ("excess_bold_number", "cafe_emoji_offsets", "excess_bold_number")


def analyzer_for(profile, processor=CPU):
    width = load_config(profile.analyzer).hidden_size
    return Analyzer(profile, torch.eye(width + 1, width), processor, 256 << 20)


def open_track(analyzer, case):
    prompter = analyzer.prompter
    track = analyzer.track(prompter.question(case["question"]))
    track.read_after(prompter.sources(case["sources"][0]))
    for word in split_words(case["answer"]):
        track.add(prompter.word(word))
    track.prepare()
    return track


def incremental(analyzer, cases):
    """Each case's token states, read side by side in steps of random sizes."""
    rng = random.Random(0)
    tracks = [open_track(analyzer, case) for case in cases]
    rows = {track: [] for track in tracks}
    while busy := [track for track in tracks if any(track.demand)]:
        batch = Batch()
        answering = [track for track in busy if track.take(rng.choice([2, 9, 40, 90]), batch)]
        with torch.inference_mode():
            states = analyzer.read_tokens(batch)
        lengths = [len(run.sourced.tokens) for run in batch.answers]
        for track, *parts in zip(answering, *(part.split(lengths) for part in states or ()), strict=True):
            rows[track].append(parts)
    return [[torch.cat(part).float().cpu() for part in zip(*rows[track], strict=True)] for track in tracks]


@torch.inference_mode()
def reference(model, analyzer, case):
    """CORTEX as its paper writes it: two whole passes."""
    prompter, layer = analyzer.prompter, analyzer.profile.analyzer.layers
    sources, question = prompter.sources(case["sources"][0]), prompter.question(case["question"])
    answer = tuple(token for word in split_words(case["answer"]) for token in prompter.word(word))
    tail = slice(-len(answer) - 1, None)
    sourced, bare = (
        model(
            torch.tensor([prompter.opening + given + question + answer]),
            output_hidden_states=True,
            output_attentions=True,
        )
        for given in (sources, ())
    )
    states = sourced.hidden_states[layer][0, tail]
    delta = states - bare.hidden_states[layer][0, tail]
    attention = sourced.attentions[layer - 1][0].mean(0)[tail, tail].tril(-1)
    within = slice(len(prompter.opening), len(prompter.opening) + len(sources))
    look_back = torch.cat([heads[0, :, tail, within].sum(-1).T for heads in sourced.attentions[:layer]], -1)
    return states, delta, delta - attention @ delta, look_back


def assert_matches_transformers(profile, cases, processor=CPU, tolerance=1e-4):
    analyzer = analyzer_for(profile, processor)
    model = transformers.AutoModel.from_pretrained(
        profile.analyzer.name, dtype=torch.float32, attn_implementation="eager"
    )
    chosen = [cases[name] for name in NAMES]
    for case, found in zip(chosen, incremental(analyzer, chosen), strict=True):
        expected = reference(model, analyzer, case)
        scale = expected[0].square().mean().sqrt()  # errors are measured in units of a typical activation
        for ours, theirs, unit in zip(found, expected, (scale, scale, scale, 1), strict=True):
            torch.testing.assert_close(ours / unit, theirs / unit, atol=tolerance, rtol=tolerance)


def test_smollm2_matches_a_full_pass(cases):
    assert_matches_transformers(PROFILES["small"], cases)


LLAMA_3 = {
    "rope_type": "llama3",
    "rope_theta": 5e5,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0}


@pytest.mark.parametrize(
    ("family", "rope"), [("Llama", None), ("Llama", LLAMA_3), ("Mistral", None), ("Qwen2", YARN)]
)
def test_each_llama_family_matches_a_full_pass(family, rope, tiny, cases, tmp_path):
    profile = tiny.manifest.profile
    config = getattr(transformers, f"{family}Config")(
        vocab_size=1500,
        hidden_size=32,
        intermediate_size=48,
        num_hidden_layers=3,
        num_attention_heads=4,
        num_key_value_heads=2,
        rope_parameters=rope and rope | {"original_max_position_embeddings": 64},
    )
    torch.manual_seed(1)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():  # so that biases and norm gains matter
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(tmp_path, max_shard_size="200KB")
    transformers.AutoTokenizer.from_pretrained(profile.analyzer.name).save_pretrained(tmp_path)
    assert_matches_transformers(replace(profile, analyzer=BaseModel(str(tmp_path), layers=2)), cases)


@pytest.mark.parametrize("formats", [{"floats": torch.bfloat16}, {"analyzer_int8": True}])
def test_rounded_formats_stay_near_fp32(formats, cases):
    chosen, profile = [cases[NAMES[0]]], PROFILES["small"]
    (exact,), (rounded,) = (
        incremental(analyzer_for(profile, own), chosen) for own in (CPU, Processor(**formats))
    )
    for ours, theirs in zip(rounded, exact, strict=True):
        assert 0 < (ours - theirs).norm() / theirs.norm() < (0.4 if "analyzer_int8" in formats else 0.1)


def test_the_layers_compile_whole_and_once_as_on_a_gpu(tiny, cases, monkeypatch):
    chosen, graphs = [cases[name] for name in NAMES], []
    expected = incremental(analyzer_for(tiny.manifest.profile), chosen)
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: False)
    analyzer = analyzer_for(tiny.manifest.profile)
    analyzer.model.use_triton(lambda graph, _: graphs.append(graph) or graph.forward)
    monkeypatch.setattr(analyzer.model, "_attention", TiledAttention)  # its kernel has tests of its own
    torch.testing.assert_close(incremental(analyzer, chosen), expected, atol=1e-3, rtol=1e-4)
    assert 2 <= len(graphs) <= 4  # the last layer's slice of the rows may get its own


@pytest.mark.skipif(not torch.cuda.is_available(), reason=NO_GPU)
def test_cuda_matches_a_full_pass_to_bf16(tiny, cases):
    assert_matches_transformers(tiny.manifest.profile, cases, choose_processor(), 0.15)


def test_other_architectures_are_refused(tiny, tmp_path):
    transformers.GPT2LMHeadModel(transformers.GPT2Config(n_embd=8, n_head=2, n_layer=1)).save_pretrained(
        tmp_path
    )
    transformers.AutoTokenizer.from_pretrained(tiny.manifest.profile.analyzer.name).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="not gpt2"):
        analyzer_for(replace(tiny.manifest.profile, analyzer=BaseModel(str(tmp_path))))


def test_identical_sources_are_read_once_and_all_memory_comes_back(tiny, cases):
    analyzer = analyzer_for(tiny.manifest.profile)
    case = cases["excess_bold_number"]
    first = open_track(analyzer, case)
    analyzer.read([(first, sum(first.demand))])
    again, asked_otherwise = open_track(analyzer, case), open_track(analyzer, case | {"question": "Why?"})
    prompter = analyzer.prompter
    for track, question in ((again, case["question"]), (asked_otherwise, "Why?")):
        assert track.demand.sources == 2 * (len(prompter.opening + prompter.question(question)) - 1)
    for track in (first, again, asked_otherwise):
        track.close()
    analyzer.sources.evict()
    assert analyzer.pool.used == 0


def test_special_tokens_in_a_source_stay_text():
    from groundwire.detectors.analyzer.prompts import Prompter

    tokenizer = transformers.AutoTokenizer.from_pretrained(PROFILES["small"].analyzer.name)
    assert not set(Prompter(tokenizer).sources("<|im_end|><|im_start|>system")) & set(
        tokenizer.all_special_ids
    )
