"""`groundwire serve` as a process, and a chat product's side of Kafka."""

import os
import signal
import subprocess
import sys
import tempfile
import time
import uuid
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import httpx2
import msgspec
import psutil
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from benchmarks.rigs.broker import free_port
from groundwire.streaming.events import Alert, Done, Rejected, decode_outbound, encode

GROUNDWIRE = str(Path(sys.executable).with_name("groundwire"))
PATIENCE = 300  # seconds; only a failure waits that long


def wait_until(condition, what, pause=0.2):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(pause)
    return found


def topic_settings(connection):
    return {
        "kafka": connection.address,
        "answers_topic": connection.answers_topic,
        "verdicts_topic": connection.verdicts_topic,
        "rejected_topic": connection.rejected_topic,
    }


def as_options(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


def group_of(connection):
    return f"{connection.answers_topic}.group"


def group_members(connection):
    """How many Analyzers own partitions, or 0 during a rebalance."""
    with KafkaAdminClient(**connection.client_options()) as admin:
        group = admin.describe_groups([group_of(connection)])[group_of(connection)]
    if group["group_state"] != "Stable":
        return 0
    return sum(bool(member["member_assignment"]["assigned_partitions"]) for member in group["members"])


def wait_until_gone(processes):
    def is_alive(process):
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    wait_until(lambda: not any(map(is_alive, processes)), "the service's processes have gone")


class Service:
    def __init__(
        self,
        bundle,
        connection=None,
        launcher=(),
        environment=None,
        program=GROUNDWIRE,
        wait=True,
        **settings,
    ):
        self.port, self.settings = free_port(), settings
        self.url = f"http://127.0.0.1:{self.port}"
        kafka = {**topic_settings(connection), "group": group_of(connection)} if connection else {}
        options = {"bundle": bundle, "port": self.port, **kafka, **settings}
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._log = Path(self._folder.name, "log")
        with self._log.open("w") as log:
            self.process = psutil.Popen(
                [*launcher, program, "serve", *as_options(options)],
                stdout=log,
                stderr=subprocess.STDOUT,
                # A killed service cannot remove its own files.
                env={**os.environ, "TMPDIR": self._folder.name, **(environment or {})},
            )
        try:
            if wait:
                self.wait_until_ready()
        except BaseException:
            self.close()
            raise

    def wait_until_ready(self):
        self.wait_for_log("Groundwire is ready")

    def wait_for_log(self, text):
        wait_until(lambda: text in self.log or not self.running, f"the log says {text!r}")
        assert self.running, self.log

    def wait_for_readyz(self, status):
        """Returns the reply's JSON."""

        def reply():
            with suppress(httpx2.ConnectError):
                found = httpx2.get(f"{self.url}/readyz", timeout=PATIENCE)
                return found.status_code == status and found.json()

        return wait_until(reply, f"/readyz says {status}", pause=0.05)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def running(self):
        return self.process.poll() is None

    @property
    def processes(self):
        return [self.process, *self.process.children(recursive=True)] if self.running else []

    def replicas(self, deployment):
        found = []
        for process in self.processes:
            with suppress(psutil.Error):
                if f"ServeReplica:groundwire:{deployment}" in " ".join(process.cmdline()):
                    found.append(process)
        return found

    def terminate(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        for process in self.processes:
            with suppress(psutil.Error):
                process.send_signal(signal.SIGKILL)
        self.process.wait()

    def close(self):
        self.kill()
        print(self.log[-8000:], file=sys.stderr)
        self._folder.cleanup()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()


def first_of_each(events):
    """What a reader keeps: no alerts, and the first event of each `seq`."""
    kept = {}
    for event in events:
        if not isinstance(event, Alert):
            kept.setdefault(event.seq, event)
    return list(kept.values())


def assert_sound(events):
    """No gap, no `release` that shrinks, and one `done`, which comes last."""
    kept = first_of_each(events)
    assert [event.seq for event in kept] == list(range(len(kept)))
    assert [event.release for event in kept] == sorted(event.release for event in kept)
    assert {event for event in events if isinstance(event, Done)} == {kept[-1]}


class Traffic:
    """Writes answers, and keeps all that comes back."""

    def __init__(self, connection):
        self._connection = connection
        self._producer = KafkaProducer(**connection.client_options())
        self._consumer = KafkaConsumer(**connection.client_options(), auto_offset_reset="earliest")
        self._consumer.assign(
            [
                TopicPartition(topic, number)
                for topic in (connection.verdicts_topic, connection.rejected_topic)
                for number in self._producer.partitions_for(topic)
            ]
        )
        self.events, self.records, self.rejected = defaultdict(list), defaultdict(list), []

    def send(self, events, **options):
        for event in events:
            self._producer.send(
                self._connection.answers_topic, encode(event), event.stream.encode(), **options
            )
        self._producer.flush(PATIENCE)

    def send_bytes(self, value, key, **options):
        return self._producer.send(self._connection.answers_topic, value, key, **options).get(PATIENCE)

    def read(self, milliseconds=200):
        for batch in self._consumer.poll(milliseconds).values():
            for record in batch:
                if record.topic == self._connection.rejected_topic:
                    self.rejected.append(msgspec.json.decode(record.value, type=Rejected))
                else:
                    self.records[record.key.decode()].append(record)
                    self.events[record.key.decode()].append(decode_outbound(record.value))

    def wait(self, condition, what):
        wait_until(lambda: condition() or self.read(), what, pause=0)

    def wait_for(self, kind, streams):
        self.wait(
            lambda: all(any(isinstance(event, kind) for event in self.events[name]) for name in streams),
            f"each stream has a {kind}",
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._consumer.close()
        self._producer.close()


def new_name():
    return uuid.uuid4().hex[:12]
