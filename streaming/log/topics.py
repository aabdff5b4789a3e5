"""Creates the topics that are missing, or finds why it cannot."""

import logging
from contextlib import suppress
from typing import Any

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import (
    InvalidReplicationFactorError,
    KafkaConfigurationError,
    KafkaError,
    RetriableError,
    TopicAlreadyExistsError,
)

from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.contact import make_contact

_log = logging.getLogger(__name__)
_READY_MS = 60_000
_REPLICAS = 3


def is_away(error: Exception) -> bool:
    """Whether waiting may help, as it does not with wrong credentials."""
    return isinstance(error, RetriableError | InvalidReplicationFactorError)


def create_topics(
    connection: Connection, partitions: int, retention_hours: int = 168, session_seconds: float | None = None
) -> int:
    """Returns the answers topic's partition count. Topics that exist are left as they are."""
    topics = [connection.answers_topic, connection.verdicts_topic, connection.rejected_topic]
    make_contact(connection)
    with KafkaAdminClient(**connection.client_options()) as admin:
        brokers = admin.describe_cluster()["brokers"]
        if session_seconds:
            _check_session(admin, brokers[0]["broker_id"], session_seconds)
        # Asking only for missing ones lets a user without the right to create topics start.
        for topic in set(topics) - set(admin.list_topics()):
            try:
                # Whatever the count of brokers, as it leaves out one that is only restarting.
                _create(admin, topic, partitions, _REPLICAS, retention_hours)
            except InvalidReplicationFactorError:
                _create(admin, topic, partitions, len(brokers), retention_hours)
        found: dict[str, list[dict[str, Any]]] = {}
        while not all(map(found.get, topics)):  # the next broker to be asked may not have heard of them yet
            admin.wait_for_topics(topics, _READY_MS)
            found = {topic["name"]: topic["partitions"] for topic in admin.describe_topics(topics)}
    for topic in topics:
        if len(brokers) >= _REPLICAS and any(len(own["replica_nodes"]) == 1 for own in found[topic]):
            _log.warning("the topic %s has one replica, so one lost disk loses its records", topic)
    return len(found[connection.answers_topic])


def _create(admin: KafkaAdminClient, topic: str, partitions: int, replicas: int, hours: int) -> None:
    configs = {
        # The broker's clock, so that a producer with a wrong one cannot time streams out.
        "message.timestamp.type": "LogAppendTime",
        "min.insync.replicas": str(max(1, replicas - 1)),
        "retention.ms": str(hours * 3_600_000),
    }
    shape = {"num_partitions": partitions, "replication_factor": replicas, "configs": configs}
    with suppress(TopicAlreadyExistsError):  # another replica was quicker
        admin.create_topics({topic: shape})


def _check_session(admin: KafkaAdminClient, broker: int, seconds: float) -> None:
    names = ["group.min.session.timeout.ms", "group.max.session.timeout.ms"]
    try:
        found = admin.describe_configs([ConfigResource("BROKER", str(broker), names)], config_filter="all")
        least, most = (int(found["broker"][str(broker)][name]["value"]) / 1000 for name in names)
    except (KafkaError, KeyError, TypeError):
        return  # a managed service may not tell. Then joining the group does
    if not least <= seconds <= most:
        raise KafkaConfigurationError(
            f"session_seconds is {seconds:g}, and the broker allows {least:g} to {most:g}"
        )
