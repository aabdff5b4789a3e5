"""Workers without Ray: on a real broker, or on the in-memory log under a clock that a test moves."""

import re
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from threading import Event

from benchmarks.rigs.memory_log import MemoryBroker, MemoryLog
from benchmarks.rigs.scripted import ScriptedDetector
from benchmarks.rigs.service import group_of
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import decode_outbound, encode
from groundwire.streaming.files.records import Record, record_events
from groundwire.streaming.limits import Limits
from groundwire.streaming.log.kafka import KafkaLog
from groundwire.streaming.log.worker import Worker

SESSION_SECONDS = 6
SOURCES = ["The bridge opened in 1932."]
ANSWER = "It is a bridge. It opened in 1958. It is long. People like it."


def answer_events(name, answer=ANSWER, chunk=16, **options):
    return list(record_events(Record(sources=SOURCES, answer=answer), name, chunk=chunk, **options))


def words_of(answer):
    return re.split(r"(?<=\S)(?=\s)", answer)


def paced(deltas, rate):
    """So many a second, as a generator would write them."""
    began = time.monotonic()
    for number, delta in enumerate(deltas, 1):
        time.sleep(max(0, began + number / rate - time.monotonic()))
        yield delta


@contextmanager
def working(connection, detector=None, **limits):
    """A worker on a real broker, on a thread. What it raises is raised at the end."""
    stopping = Event()

    def run():
        with closing(KafkaLog(connection, group_of(connection), SESSION_SECONDS)) as log:
            engine = Engine(detector or ScriptedDetector("1958"), Limits(**limits))
            worker = Worker(engine, log, SESSION_SECONDS)
            while not stopping.is_set():
                worker.turn()
            worker.drain(5)

    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(run)
        try:
            yield
        finally:
            stopping.set()
            running.result()


def published(broker):
    events = defaultdict(list)
    for records in broker.verdicts:
        for record in records:
            events[record.key.decode()].append(decode_outbound(record.value))
    return events


class RationedDetector(ScriptedDetector):
    """Has room for so many streams. The others wait, in order."""

    def __init__(self, *wrong, room):
        super().__init__(*wrong)
        self.room = room

    def open(self, *arguments):
        answer = super().open(*arguments)
        answer.admitted = False
        return answer

    @property
    def has_work(self):
        return not all(answer.admitted for answer in self._first())

    def prepare(self):
        for answer in self._first():
            answer.admitted = True

    def _first(self):
        return [answer for answer in self.answers if not answer.closed][: self.room]


class Rig:
    """One worker that owns every partition. `restart` is a crash and a new one."""

    def __init__(self, detector=None, partitions=1, **limits):
        self.now = 1_000_000.0
        self.broker = MemoryBroker(partitions, lambda: self.now)
        self._limits = Limits(**limits)
        self.restart(detector)

    def restart(self, detector=None):
        self.log = MemoryLog(self.broker)
        for partition in range(len(self.broker.answers)):
            self.log.assign(partition)
        self.engine = Engine(detector or ScriptedDetector("1958"), self._limits)
        self.worker = Worker(self.engine, self.log, SESSION_SECONDS, clock=lambda: self.now)

    def write(self, *events, partition=0):
        for event in events:
            self.write_bytes(event.stream.encode(), encode(event), partition)

    def write_bytes(self, key, value, partition=0):
        self.broker.append(self.broker.answers[partition], key, value)

    def run(self, seconds=0):
        """That long passes, and then the worker does all that it can. Returns all events so far."""
        self.now += seconds
        for _ in range(3):
            self.worker.turn()
            while self.engine.busy:
                self.worker.turn()
        self.log.flush()
        return published(self.broker)

    def ending(self, name):
        done = published(self.broker)[name][-1]
        return done.status, done.reason

    @property
    def rejected(self):
        return [(rejected.offset, rejected.cause) for rejected in self.broker.rejected]
