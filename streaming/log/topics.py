"""Creates the topics that are missing."""

from kafka import KafkaAdminClient
from kafka.errors import TopicAlreadyExistsError

from groundwire.streaming.log.connection import Connection

_READY_MS = 60_000


def create_topics(connection: Connection, partitions: int) -> int:
    """Returns the answers topic's partition count. Topics that exist are left as they are."""
    topics = [connection.answers_topic, connection.verdicts_topic, connection.rejected_topic]
    with KafkaAdminClient(**connection.client_options()) as admin:
        # Asking only for missing ones lets a user without the right to create topics start.
        for topic in set(topics) - set(admin.list_topics()):
            # The broker's clock, so that a producer with a wrong one cannot time streams out.
            shape = {"num_partitions": partitions, "configs": {"message.timestamp.type": "LogAppendTime"}}
            try:
                admin.create_topics({topic: shape})
            except TopicAlreadyExistsError:
                continue  # another replica was quicker
        admin.wait_for_topics(topics, _READY_MS)
        return len(admin.describe_topics([connection.answers_topic])[0]["partitions"])
