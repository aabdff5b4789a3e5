"""Workers on the in-memory log, under a clock that a test moves."""

from collections import defaultdict

from groundwire.services.engine import Engine
from groundwire.services.worker import Worker
from groundwire.streaming.events import decode_outbound, encode
from groundwire.streaming.limits import Limits
from groundwire.streaming.log.memory import MemoryBroker, MemoryLog
from groundwire.streaming.records import Record, record_events
from tests.support.scripted import ScriptedDetector

SESSION_SECONDS = 6
SOURCES = ["The bridge opened in 1932."]
ANSWER = "It is a bridge. It opened in 1958. It is long. People like it."


def answer_events(name, answer=ANSWER, chunk=16, **options):
    return list(record_events(Record(sources=SOURCES, answer=answer), name, chunk=chunk, **options))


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
        reading = super().open(*arguments)
        reading.admitted, demand = False, reading.demand
        reading.demand = lambda: demand() if reading.admitted else demand()._replace(words=0)
        return reading

    @property
    def has_work(self):
        return not all(reading.admitted for reading in self._first())

    def run(self, grants):
        for reading in self._first():
            reading.admitted = True
        return super().run(grants)

    def _first(self):
        return [reading for reading in self.readings if not reading.closed][: self.room]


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
