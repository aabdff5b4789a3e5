"""`groundwire send`."""

import secrets
import sys
from collections.abc import Iterator
from typing import Any, get_args

import click
import msgspec

from groundwire.services.cli.columns import column_option
from groundwire.services.cli.kafka_errors import explained
from groundwire.services.cli.setting_options import connection_from, setting_options, settings_from
from groundwire.services.settings import describe
from groundwire.streaming.client.interleaving import interleave
from groundwire.streaming.events import Inbound, Offsets, Policy, StreamId, encode
from groundwire.streaming.files.entries import BadEntry, UnreadableFile
from groundwire.streaming.files.records import Record, read_records, record_events
from groundwire.streaming.log.connection import Connection


@click.command("send")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, allow_dash=True))
@click.option("--chunk", type=click.IntRange(min=1), default=4, metavar="N", help="Characters in a delta.")
@click.option(
    "--rate", type=click.IntRange(min=0), default=50, help="Deltas a second in a stream; 0: no limit."
)
@click.option("--in-flight", type=click.IntRange(min=1), default=8, help="Answers being written together.")
@click.option(
    "--policy", type=click.Choice(get_args(Policy)), default="flag", help="`block` stops at a flag."
)
@click.option("--offsets", type=click.Choice(get_args(Offsets)), default="chars", help="The unit of offsets.")
@click.option("--prefix", default="", help="Goes before each stream id, to send a file again.")
@column_option
@setting_options(describe(Connection))
def command(
    file: str,
    chunk: int,
    rate: int,
    in_flight: int,
    policy: Policy,
    offsets: Offsets,
    prefix: str,
    columns: dict[str, str],
    **options: Any,
) -> None:
    """Stream the answers in FILE into the answers topic, as a chat product would.

    FILE is read as by `check`. A record's id is its stream's, and the service judges an id only once. A
    record that cannot be sent is named on standard error, the others go on, and the exit status is 2.
    """
    from kafka import KafkaProducer

    from groundwire.streaming.log.topics import create_topics

    connection, answers = connection_from(options), _Answers(file, columns, prefix)
    streams = (
        answers.fitting(place, record_events(record, stream, chunk=chunk, policy=policy, offsets=offsets))
        for place, stream, record in answers.read()
    )
    failures: list[Exception] = []
    with explained(connection):
        settings = settings_from(options)
        create_topics(connection, settings.partitions, settings.retention_hours)
        with KafkaProducer(**connection.client_options(), metrics_enabled=False) as producer:
            for event in interleave(streams, in_flight, rate):
                sent = producer.send(connection.answers_topic, encode(event), event.stream.encode())
                sent.add_errback(failures.append)
                if failures:
                    break
        if failures:
            raise failures[0]
    click.echo(
        f"Sent {answers.sent:,} answer{'s' * (answers.sent != 1)} to {connection.answers_topic}.", err=True
    )
    sys.exit(2 if answers.problems else 0)


class _Answers:
    def __init__(self, file: str, columns: dict[str, str], prefix: str) -> None:
        self._file, self._columns, self._prefix = file, columns, prefix
        self.sent = self.problems = 0

    def read(self) -> Iterator[tuple[str, str, Record]]:
        run, seen = secrets.token_hex(4), set[str]()
        try:
            for entry in read_records(self._file, self._columns):
                if isinstance(entry, BadEntry):
                    self._report(entry)
                    continue
                place, record = entry
                stream = self._prefix + (f"{run}-{len(seen)}" if record.id is None else str(record.id))
                if stream in seen:
                    self._report(f"{place}: an earlier record has its `id`")
                elif not _is_stream_id(stream):
                    self._report(f"{place}: its `id` is empty, too long, or not Unicode")
                else:
                    seen.add(stream)
                    yield place, stream, record
        except UnreadableFile as error:
            self._report(error)

    def fitting(self, place: str, events: Iterator[Inbound]) -> Iterator[Inbound]:
        from groundwire.streaming.client.kafka import MAX_EVENT_BYTES

        start = next(events)
        if (size := len(encode(start))) > MAX_EVENT_BYTES:
            problem = f"its sources take {size:,} bytes, and a Kafka record holds {MAX_EVENT_BYTES:,}"
            self._report(f"{place}: {problem}")
            return
        self.sent += 1
        yield start
        yield from events

    def _report(self, problem: str | BadEntry | UnreadableFile) -> None:
        self.problems += 1
        click.echo(problem if isinstance(problem, UnreadableFile) else f"{self._file}: {problem}", err=True)


def _is_stream_id(name: str) -> bool:
    try:
        msgspec.convert(name.encode().decode(), StreamId)
    except (msgspec.ValidationError, UnicodeError):
        return False
    return True
