"""Where partitions begin and end."""

import time
from collections.abc import Callable, Collection

from kafka import TopicPartition
from kafka.errors import KafkaTimeoutError

Offsets = dict[TopicPartition, int]
_RETRY_SECONDS = 0.05


def find_offsets(
    ask: Callable[[list[TopicPartition], float], Offsets], places: Collection[TopicPartition], wait_ms: float
) -> Offsets:
    """`ask` is a consumer's `beginning_offsets` or `end_offsets`."""
    deadline = time.monotonic() + wait_ms / 1000
    while (left := deadline - time.monotonic()) > 0:
        try:
            return ask(list(places), left * 1000)
        except KeyError:  # how kafka-python reports that only some of the partitions have a leader
            time.sleep(_RETRY_SECONDS)
    raise KafkaTimeoutError("a partition has no leader")
