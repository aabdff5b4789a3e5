"""Seeded schedules of crashes, rebalances, pauses and outages, against the in-memory log."""

import random
from collections import Counter
from functools import cache

import pytest

from benchmarks.rigs.memory_log import MemoryBroker, MemoryLog
from benchmarks.rigs.scripted import ScriptedDetector
from benchmarks.rigs.service import assert_sound
from benchmarks.rigs.worker import SESSION_SECONDS, RationedDetector, answer_events, published
from groundwire.streaming.client.interleaving import interleave
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Alert, Reason, encode
from groundwire.streaming.findings import Closed
from groundwire.streaming.limits import Limits
from groundwire.streaming.log import ledger
from groundwire.streaming.log.interface import LogUnavailable
from groundwire.streaming.log.worker import Worker

PARTITIONS, SCHEDULES = 2, 1000
STREAMS = {f"s{number}": "block" if number % 3 == 0 else "flag" for number in range(5)}


class Crash(BaseException):
    pass


class FaultyLog(MemoryLog):
    """A crash may come before or after any call takes effect, and so may an outage for those that wait."""

    def __init__(self, simulation):
        super().__init__(simulation.broker, simulation.rng.choice([1, 3, 100]))
        for name in ("publish", "flush", "commit", "committed", "read_verdicts", "ends"):
            setattr(self, name, self._faulty(simulation, getattr(self, name), waits=name != "publish"))
        self._chance = simulation.chance

    def flush(self):
        """Later records may still be in flight when it is done, and are lost in a crash."""
        awaited = list(self.in_flight)

        def done():
            self.deliver(not self._chance(0.3))
            return not any(record in self.in_flight for record in awaited)

        return done

    def commit(self, commits):
        """It is stored at once, and may be heard of some turns later."""
        super().commit(commits)
        return lambda: not self._chance(0.3)

    def _faulty(self, simulation, call, waits):
        def strike():
            if simulation.chance(0.015):
                raise Crash
            if waits and simulation.chance(0.015):
                raise LogUnavailable

        def faulty(*arguments):
            strike()
            result = call(*arguments)
            strike()
            return result

        return faulty


class Simulation:
    """With `hard_times`, replicas also lack room, lose detectors, run other models, and see long silences."""

    def __init__(self, seed, hard_times):
        self.rng, self.hard_times = random.Random(seed), hard_times
        self.now, self.calm = 1_000_000.0, False
        self.broker = MemoryBroker(PARTITIONS, lambda: self.now)
        self.limits = Limits(idle_seconds=15, overload_seconds=4) if hard_times else Limits(idle_seconds=9000)
        self.workers, self.owners, self.stepping = {}, {}, set()
        for _ in range(2):
            self.join()

    def chance(self, probability):
        return not self.calm and self.rng.random() < probability

    def join(self):
        log = FaultyLog(self)
        detector = ScriptedDetector("1958")
        if self.hard_times:
            detector = RationedDetector(
                self.rng.choice(["1958", "bridge", "like"]), room=self.rng.randint(1, 3)
            )
        run = detector.run

        def eventful_run(grants):
            if self.chance(0.03):
                self.sleep_through_session(log)
            if self.hard_times and grants and self.chance(0.04):
                return [(grants[0][0].stream, Closed(Reason.DETECTOR_DOWN))]
            return run(grants)

        detector.run = eventful_run
        engine = Engine(detector, self.limits, step_tokens=self.rng.choice([4, 100]))
        self.workers[log] = Worker(engine, log, SESSION_SECONDS, clock=lambda: self.now)

    def sleep_through_session(self, log):
        log.deliver(len(log.in_flight))
        self.now += SESSION_SECONDS
        for partition in [partition for partition, owner in self.owners.items() if owner is log]:
            self.owners.pop(partition).revoke(partition)
        for _ in range(6):
            self.turn()

    def turn(self):
        awake = [log for log in self.workers if log not in self.stepping]
        if not awake:
            return
        for partition in range(PARTITIONS):
            owner = self.owners.get(partition)
            if owner in awake and self.chance(0.04):
                owner.deliver(len(owner.in_flight))
                self.owners.pop(partition).revoke(partition)
            if partition not in self.owners:
                self.owners[partition] = self.rng.choice(awake)
                self.owners[partition].assign(partition)
        log = self.rng.choice(awake)
        self.stepping.add(log)
        try:
            self.workers[log].turn()
        except Crash:
            del self.workers[log]
            self.owners = {partition: owner for partition, owner in self.owners.items() if owner is not log}
            self.join()
        log.deliver(self.rng.randint(0, 3))
        self.stepping.remove(log)
        self.now += self.rng.choice([0, 0.1, 1]) + 20 * (self.hard_times and self.chance(0.01))

    def play(self):
        streams = [iter(answer_events(name, policy=policy)) for name, policy in STREAMS.items()]
        for event in interleave(streams, self.rng.randint(1, 5)):
            for _ in range(1 + self.chance(0.05)):
                records = self.broker.answers[int(event.stream[1:]) % PARTITIONS]
                self.broker.append(records, event.stream.encode(), encode(event))
            for _ in range(self.rng.randint(0, 2)):
                self.turn()
        self.calm = True
        ends = {partition: len(records) for partition, records in enumerate(self.broker.answers)}
        for _ in range(2000):
            if {partition: commit.offset for partition, commit in self.broker.commits.items()} == ends:
                return published(self.broker)
            self.turn()
        raise AssertionError("the commits never reached the end")


def final(events):
    return [event for event in events if not isinstance(event, Alert)]


@cache
def undisturbed(name):
    engine = Engine(ScriptedDetector("1958"))
    for event in answer_events(name, policy=STREAMS[name]):
        engine.submit(event)
    return final(engine.drain())


@pytest.mark.parametrize("earlier_verdicts", [0, 2000])
def test_every_schedule_gives_the_undisturbed_events(earlier_verdicts, monkeypatch):
    """With no earlier verdicts to read, the place in the commit has to be right on its own."""
    monkeypatch.setattr(ledger, "_EARLIER_VERDICTS", earlier_verdicts)
    for seed in range(earlier_verdicts, earlier_verdicts + SCHEDULES):
        simulation = Simulation(seed, hard_times=False)
        events = simulation.play()
        assert {name: final(events[name]) for name in STREAMS} == {n: undisturbed(n) for n in STREAMS}, seed
        assert not earlier_verdicts or not simulation.broker.rejected, seed


def test_endings_that_depend_on_time_load_or_model_are_never_contradicted():
    reasons = Counter()
    for seed in range(SCHEDULES):
        events = Simulation(seed, hard_times=True).play()
        for name in STREAMS:
            *verdicts, done = final(events[name])
            assert_sound(events[name])
            assert done.seq == len(verdicts), seed
            assert done.status != "grounded" or not any(verdict.spans for verdict in verdicts), seed
            reasons[done.reason] += 1
    assert reasons.keys() == {None, "idle", "overloaded", "detector_down"}
