"""Three real brokers, one of which is lost."""

import pytest
from kafka import KafkaAdminClient

from benchmarks.rigs.broker import ThreeBrokers
from benchmarks.rigs.service import (
    PATIENCE,
    Traffic,
    assert_sound,
    first_of_each,
    new_name,
    topic_settings,
)
from benchmarks.rigs.worker import SOURCES, working
from groundwire import Guard
from groundwire.streaming.events import Delta, Done, End, Start, Verdict
from tests.support.kafka import topic_shapes
from tests.support.tools import require

SENTENCES = [f"It opened in {1958 - number % 2}. " for number in range(12)]
WEEK_MS = str(168 * 3_600_000)


@pytest.fixture
def brokers(tmp_path):
    require("java")
    require("mvn")
    with ThreeBrokers(tmp_path) as three:
        yield three


def kill_the_coordinator(brokers, connection):
    """The worst one to lose: it also leads partitions of both topics."""
    with KafkaAdminClient(**connection.client_options()) as admin:
        topics = [connection.answers_topic, connection.verdicts_topic, "__consumer_offsets"]
        leaders = {
            topic["name"]: {partition["leader_id"] for partition in topic["partitions"]}
            for topic in admin.describe_topics(topics)
        }
    (victim,) = set.intersection(*leaders.values())
    brokers.nodes[victim].kill()


def test_no_verdict_is_lost_when_a_leader_is_killed_in_mid_stream(brokers):
    connection, names = brokers.connection(), [new_name() for _ in range(24)]
    assert topic_shapes(connection) == {(3, "2", WEEK_MS)}
    record = {"answer": "".join(SENTENCES), "sources": SOURCES}
    with (
        Traffic(connection) as traffic,
        working(connection),
        Guard(**topic_settings(connection), timeout=PATIENCE) as guard,
    ):
        undisturbed = guard.check(**record)
        traffic.send(Start(stream=name, seq=0, sources=SOURCES) for name in names)
        for seq, sentence in enumerate(SENTENCES, 1):
            traffic.send(Delta(name, seq, sentence) for name in names)
            if seq == 3:
                traffic.wait_for(Verdict, names)
            if seq == 6:
                pending = [guard.submit(record, chunk=9) for _ in range(12)]
                kill_the_coordinator(brokers, connection)
                pending += [guard.submit(record, chunk=9) for _ in range(12)]
        traffic.send(End(name, len(SENTENCES) + 1) for name in names)
        traffic.wait_for(Done, names)
        results = [own.result() for own in pending]
    assert len(undisturbed.spans) == 6
    assert all((own.status, own.spans) == ("flagged", undisturbed.spans) for own in results)
    for name in names:
        assert_sound(traffic.events[name])
        *verdicts, done = first_of_each(traffic.events[name])
        assert ([span for own in verdicts for span in own.spans], done.status) == (
            undisturbed.spans,
            "flagged",
        )
    assert traffic.rejected == []
    assert topic_shapes(brokers.connection()) == {(3, "2", WEEK_MS)}, "made while a broker is down"
