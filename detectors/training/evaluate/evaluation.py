"""Streams labelled answers through the engine, and sets its events beside the labels."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.detector import load_detector
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.judge.referrals import Judge
from groundwire.detectors.training.data.corpus import Corpus
from groundwire.detectors.training.data.examples import Example
from groundwire.detectors.training.evaluate.ablation import ablate
from groundwire.detectors.training.evaluate.doubt import judge_figures, reach_figures
from groundwire.detectors.training.evaluate.metrics import (
    Figures,
    Prediction,
    by_task,
    span_figures,
    stream_figures,
    token_figures,
)
from groundwire.detectors.training.evaluate.plots import draw_plots
from groundwire.detectors.training.evaluate.replay import Replay
from groundwire.detectors.training.fit.dataset import assemble
from groundwire.detectors.training.fit.train import read_corpus, reuse_upstream
from groundwire.detectors.training.progress import track
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Alert, Outbound, Verdict
from groundwire.streaming.files.records import record_events, summarize

POOLED = "Pooled"


class Evaluation:
    def __init__(
        self, bundle: Bundle, labelled: Sequence[Example], cache: Path, processor: Processor
    ) -> None:
        self._bundle, self._labelled = bundle, labelled
        self._cache = reuse_upstream(bundle, cache, processor)

    def report(
        self,
        examples: Sequence[Example],
        threshold: float | None,
        live: bool,
        plot: Path,
        judge: Judge | None = None,
    ) -> dict[str, Figures]:
        """Figures for each task. Of `examples`, the labelled ones are also pooled."""
        replay = None if live else Replay(self._bundle, self._cache)
        detector = replay.detector if replay else load_detector(self._bundle, self._cache.processor)
        if judge:
            detector.use_judge(judge)
        if replay:
            self._cache.fill(examples)
        predictions = stream_examples(Engine(detector), examples, threshold, replay.cue if replay else None)
        tasks = by_task(predictions)
        labelled = set(map(id, self._labelled))
        pooled = [prediction for prediction in predictions if id(prediction.example) in labelled]
        # A judge moves the scores, so they no longer say what would be sent to one.
        draw_plots(tasks, [] if judge else pooled, plot)
        doubt_figures = judge_figures if judge else reach_figures
        return {
            task: span_figures(own) | token_figures(own) | stream_figures(own) | doubt_figures(own)
            for task, own in (tasks | {POOLED: pooled}).items()
        }

    def ablation(self, corpus: Corpus) -> dict[str, Figures]:
        self._cache.fill(self._labelled)
        train, validation = read_corpus(self._cache, corpus)
        rows = ablate(
            self._bundle, train, validation, assemble(self._cache, self._labelled), self._cache.device
        )
        return {
            name: {f"{task}_f1": span_figures(own)["span_f1"] for task, own in by_task(predictions).items()}
            | {f"{POOLED}_f1": span_figures(predictions)["span_f1"]}
            | token_figures(predictions)
            for name, predictions in rows
        }


def stream_examples(
    engine: Engine,
    examples: Sequence[Example],
    threshold: float | None = None,
    before: Callable[[Example], None] | None = None,
) -> list[Prediction]:
    predictions = []
    for number, example in enumerate(track(examples, "Streaming answers")):
        if before:
            before(example)
        record = example.record
        start, *rest = record_events(record, str(number), threshold=threshold)
        for event in (replace(start, word_scores=True), *rest):
            engine.submit(event)
        predictions.append(_prediction(example, list(engine.drain())))
    return predictions


def _prediction(example: Example, events: list[Outbound]) -> Prediction:
    result = summarize(example.id, events)
    verdicts = [event for event in events if isinstance(event, Verdict) and event.words]
    words = [
        word
        for verdict in verdicts
        for word in verdict.words or ()
        if any(map(str.isalnum, example.answer[word.start : word.end]))
    ]
    return Prediction(
        example,
        places=np.array([(word.start, word.end) for word in words]).reshape(-1, 2),
        scores=np.array([word.score for word in words]),
        ranges=[(span.start, span.end) for span in result.spans],
        spans=result.spans,
        alerts=[event.start for event in events if isinstance(event, Alert)],
        cited=[(citation.start, citation.end) for citation in result.citations],
        unverified=result.status == "unverified",
        verdicts=verdicts,
    )
