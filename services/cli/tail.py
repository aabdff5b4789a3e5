"""`groundwire tail`."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import click
import msgspec

from groundwire.services.cli.kafka_errors import explained
from groundwire.services.cli.setting_options import connection_from, setting_options, settings_from
from groundwire.services.settings import describe
from groundwire.streaming.events import Alert, Done, MalformedEvent, Outbound, Rejected, decode
from groundwire.streaming.log.connection import Connection

_EVENTS = msgspec.json.Decoder(Outbound | Rejected)
_WAIT_MS = 30_000


@click.command("tail")
@click.option(
    "--last", type=click.IntRange(min=0), default=100, help="Earlier events of each partition to show."
)
@click.option("--from-beginning", is_flag=True, help="Show all the earlier events.")
@click.option("--follow/--no-follow", default=True, help="Wait for more.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print lines of JSON, as when the output is not a terminal."
)
@setting_options(describe(Connection))
def command(last: int, from_beginning: bool, follow: bool, as_json: bool, **options: Any) -> None:
    """Follow the verdict topic. Rejected records are named on standard error."""
    from groundwire.services.report.terminal import one_line
    from groundwire.streaming.log.topics import create_topics

    connection = connection_from(options)
    as_json = as_json or not sys.stdout.isatty()
    with explained(connection), suppress(KeyboardInterrupt):
        settings = settings_from(options)
        create_topics(connection, settings.partitions, settings.retention_hours)
        for record in _records(connection, sys.maxsize if from_beginning else last, follow):
            try:
                event = decode(record.value or b"", _EVENTS)
            except MalformedEvent as error:
                click.echo(one_line(f"{record.topic}[{record.partition}]@{record.offset}: {error}"), err=True)
                continue
            if as_json and not isinstance(event, Rejected):
                click.echo(json.dumps(json.loads(record.value), separators=(",", ":")))
            else:
                click.echo(one_line(_describe(event)), err=isinstance(event, Rejected))


def _records(connection: Connection, last: int, follow: bool) -> Iterator[Any]:
    from kafka import KafkaConsumer, TopicPartition

    from groundwire.streaming.log.bounds import find_offsets

    with KafkaConsumer(**connection.client_options(), auto_offset_reset="earliest") as consumer:
        places = [
            TopicPartition(topic, number)
            for topic in (connection.verdicts_topic, connection.rejected_topic)
            for number in consumer.partitions_for_topic(topic)
        ]
        consumer.assign(places)
        firsts = find_offsets(consumer.beginning_offsets, places, _WAIT_MS)
        ends = find_offsets(consumer.end_offsets, places, _WAIT_MS)
        for place in places:
            consumer.seek(place, max(firsts[place], ends[place] - last))
        while follow or any(consumer.position(place) < ends[place] for place in places):
            batches = consumer.poll(1000).values()
            yield from (record for batch in batches for record in batch)


def _describe(event: Outbound | Rejected) -> str:
    if isinstance(event, Rejected):
        return f"rejected {event.topic}[{event.partition}]@{event.offset}: {event.cause}: {event.detail}"
    if isinstance(event, Alert):
        return f"{event.stream}  alert    {event.start}-{event.end}  {event.score:.2f}"
    if isinstance(event, Done):
        reason = f" ({event.reason})" if event.reason else ""
        return f"{event.stream}  done     {event.status}{reason}  {event.score:.2f}  released {event.release}"
    spans = "".join(f'  {span.label} "{span.text}"' for span in event.spans)
    return f"{event.stream}  verdict  {event.start}-{event.end}  {event.score:.2f}{spans}"
