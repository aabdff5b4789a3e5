"""A worker with telemetry on the in-memory log, over a detector that costs next to nothing."""

import time
from concurrent.futures import Future
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

import kafka.future

from benchmarks.rigs.memory_log import MemoryBroker, MemoryLog
from benchmarks.rigs.scripted import ScriptedDetector
from groundwire.detectors.sentence.interface import Origin, Query
from groundwire.services.telemetry.calls import observed_calls, scoring_batch
from groundwire.services.telemetry.detector import ObservedDetector
from groundwire.services.telemetry.kafka import KafkaObserver
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import encode
from groundwire.streaming.findings import Judgement
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.spans import TRACER
from groundwire.streaming.log.worker import Worker


@contextmanager
def tracing_with(provider):
    """The global provider can be set only once, and would stay for every later test."""
    tracer = provider.get_tracer("groundwire")
    with patch.multiple(
        TRACER, start_span=tracer.start_span, start_as_current_span=tracer.start_as_current_span
    ):
        yield tracer


class _Deployment:
    def __init__(self, role):
        self._role = role

    def submit(self, queries, origins):
        future = Future()
        with scoring_batch(self._role, [origin.traceparent for origin in origins]):
            future.set_result([{} for _ in queries])
        return future


class _CallingDetector(ScriptedDetector):
    """Sends each step's sentences to two sentence detectors, as the real one does."""

    def __init__(self, traces):
        super().__init__("1958")
        self._dispatchers = observed_calls(
            {role: _Deployment(role) for role in ("entailment", "aligner")}, traces
        )

    def run(self, grants):
        findings = super().run(grants)
        origins = [
            Origin(name, found.sentence.end) for name, found in findings if isinstance(found, Judgement)
        ]
        for dispatcher in self._dispatchers.values() if origins else ():
            dispatcher.submit([Query("", "", ())] * len(origins), origins)
        return findings


class _AcknowledgingLog(MemoryLog):
    def publish(self, partition, *record):
        super().publish(partition, *record)
        return kafka.future.Future().success(SimpleNamespace(partition=partition, offset=0))


class ObservedWorker:
    def __init__(self, broker=None):
        self.broker, self.traces = broker or MemoryBroker(1, time.time), {}
        self.log = _AcknowledgingLog(self.broker)
        self.log.assign(0)
        self.engine = Engine(ObservedDetector(_CallingDetector(self.traces), self.traces))
        observer = KafkaObserver(self.traces, Connection("kafka:9092", "answers", "verdicts"), "group")
        self.worker = Worker(self.engine, self.log, 6, observer)

    def write(self, events, headers=()):
        for event in events:
            self.broker.append(self.broker.answers[0], event.stream.encode(), encode(event), headers)

    def run(self):
        self.worker.turn()
        while self.engine.busy:
            self.worker.turn()
        self.log.flush()
