"""The first contact with Kafka: it creates the topics that are missing, or finds why it cannot."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import (
    InvalidReplicationFactorError,
    KafkaConfigurationError,
    KafkaError,
    KafkaTimeoutError,
    RetriableError,
    SaslAuthenticationFailedError,
    TopicAlreadyExistsError,
    UnsupportedSaslMechanismError,
)

from groundwire.streaming.log.connection import Connection

_READY_MS = 60_000
_REPLICAS = 3
_REFUSALS = (SaslAuthenticationFailedError, UnsupportedSaslMechanismError, KafkaConfigurationError)
_TLS_REFUSALS = ("CERTIFICATE", "ALERT")  # in OpenSSL's names for them


def is_away(error: Exception) -> bool:
    """Whether waiting may help, as it does not with wrong credentials."""
    return isinstance(error, RetriableError | InvalidReplicationFactorError)


def create_topics(
    connection: Connection, partitions: int, retention_hours: int = 168, session_seconds: float | None = None
) -> int:
    """Returns the answers topic's partition count. Topics that exist are left as they are."""
    topics = [connection.answers_topic, connection.verdicts_topic, connection.rejected_topic]
    with _with_true_cause():
        admin = KafkaAdminClient(**connection.client_options())
    with admin:
        brokers = admin.describe_cluster()["brokers"]
        if session_seconds:
            _check_session(admin, brokers[0]["broker_id"], session_seconds)
        replicas = min(_REPLICAS, len(brokers))
        configs = {
            # The broker's clock, so that a producer with a wrong one cannot time streams out.
            "message.timestamp.type": "LogAppendTime",
            "min.insync.replicas": str(max(1, replicas - 1)),
            "retention.ms": str(retention_hours * 3_600_000),
        }
        # Asking only for missing ones lets a user without the right to create topics start.
        for topic in set(topics) - set(admin.list_topics()):
            with suppress(TopicAlreadyExistsError):  # another replica was quicker
                admin.create_topics(
                    {
                        topic: {
                            "num_partitions": partitions,
                            "replication_factor": replicas,
                            "configs": configs,
                        }
                    }
                )
        admin.wait_for_topics(topics, _READY_MS)
        return len(admin.describe_topics([connection.answers_topic])[0]["partitions"])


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


@contextmanager
def _with_true_cause() -> Iterator[None]:
    """kafka-python only logs why a first connection failed, and then raises that its time is up."""
    causes: list[Exception] = []

    def note(record: logging.LogRecord) -> bool:
        own = [part for part in record.args or () if isinstance(part, Exception)]
        causes.extend(own)
        return False  # it would repeat the cause ten times a second

    log = logging.getLogger("kafka.net.manager")
    log.addFilter(note)
    try:
        yield
    except KafkaTimeoutError:
        for cause in causes:
            if isinstance(cause, _REFUSALS):
                raise cause from None
            if any(name in str(cause) for name in _TLS_REFUSALS) or not isinstance(
                cause, KafkaError | OSError
            ):
                raise KafkaConfigurationError(f"{type(cause).__name__}: {cause}") from None
        if causes:
            raise KafkaTimeoutError(f"no broker answers: {causes[-1]}") from None
        raise
    finally:
        log.removeFilter(note)
