"""A plain consumer of the verdict topic: it needs kafka-python, and nothing of Groundwire.

python examples/verdict_consumer.py 127.0.0.1:9092
"""

import argparse
import json
from collections import OrderedDict

from kafka import KafkaConsumer

REMEMBERED = 100_000


def first_of_each(records):
    """Delivery is at least once: after a failover, a stream's verdicts come again with the same `seq`."""
    seen = OrderedDict()
    for record in records:
        event = json.loads(record.value)
        # An `alert` is provisional, and has no `seq`.
        if event["type"] in ("verdict", "done") and (key := (event["stream"], event["seq"])) not in seen:
            seen[key] = None
            if len(seen) > REMEMBERED:
                seen.popitem(last=False)
            yield event


def main():
    parser = argparse.ArgumentParser(description="Print each flagged span, and how each stream ended.")
    parser.add_argument("kafka", metavar="HOST:PORT")
    parser.add_argument("--topic", default="groundwire.verdicts")
    parser.add_argument("--group", default="verdict-example")
    parser.add_argument("--streams", type=int, help="stop when this many have ended")
    options = parser.parse_args()
    ended = 0
    with KafkaConsumer(
        options.topic, bootstrap_servers=options.kafka, group_id=options.group, auto_offset_reset="earliest"
    ) as consumer:
        for event in first_of_each(consumer):
            # With !r, as the text is an LLM's and may hold control characters.
            for span in event.get("spans", []):
                evidence = [found["text"] for found in span["evidence"]]
                print(
                    f"{event['stream']!r} {span['label']}: {span['text']!r}, evidence {evidence!r}",
                    flush=True,
                )
            if event["type"] == "done":
                print(f"{event['stream']!r} {event['status']}: show up to {event['release']}", flush=True)
                ended += 1
                if ended == options.streams:
                    break


if __name__ == "__main__":
    main()
