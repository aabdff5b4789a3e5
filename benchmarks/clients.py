"""How much of the verdict topic each of many clients reads, through a real broker and a scripted worker.

python -m benchmarks.clients [--clients 20] [--seconds 180] [--partitions 12]
"""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.rigs.broker import Broker
from benchmarks.rigs.service import Traffic
from benchmarks.rigs.worker import ANSWER, SOURCES, paced, words_of, working
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.kafka import KafkaTransport
from groundwire.streaming.events import Done

WORDS_A_SECOND = 5


class Fetched(NamedTuple):
    partition: int
    size: int


class CountingTransport(KafkaTransport):
    """Notes each record that it reads, whoever it is for."""

    def __init__(self, connection):
        self.fetched = []
        super().__init__(connection)

    def _deliver(self, record):
        self.fetched.append(Fetched(record.partition, len(record.value)))
        super()._deliver(record)


def chat(client, until):
    """One answer after another. Returns their streams."""
    streams = []
    while time.monotonic() < until:
        *_, last = client.stream(paced(words_of(ANSWER), WORDS_A_SECOND), SOURCES)
        assert last.done.status == "flagged"
        streams.append(last.done.stream)
    return streams


@click.command(help=__doc__)
@click.option("--clients", default=20)
@click.option("--seconds", default=180)
@click.option("--partitions", default=12)
def main(clients, seconds, partitions):
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        connection = broker.connection(partitions)
        with working(connection), ExitStack() as opened, ThreadPoolExecutor(clients) as threads:
            transports = [CountingTransport(connection) for _ in range(clients)]
            guards = [opened.enter_context(Client(own, timeout=120)) for own in transports]
            chats = threads.map(chat, guards, [time.monotonic() + seconds] * clients)
            streams = [stream for own in chats for stream in own]
        with Traffic(connection) as traffic:
            traffic.wait_for(Done, streams)
    sizes = [len(record.value) for own in traffic.records.values() for record in own]
    read = [record.size for own in transports for record in own.fetched]
    print(f"{len(streams):,} streams")
    for label, own in (
        ("the verdict topic", sizes),
        ("every client reading it", sizes * clients),
        ("read", read),
    ):
        print(f"{label}: {len(own):,} records, {sum(own) / 1e6:.2f} MB ({sum(own) / sum(sizes):.1f}x)")


if __name__ == "__main__":
    main()
