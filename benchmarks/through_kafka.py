"""Sends a file's answers through a real broker and Ray Serve, and compares the verdicts with `check`'s.

python -m benchmarks.through_kafka FILE [--records 50] [--bundle small] [--in-flight 4] [--rate 15]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from itertools import islice
from pathlib import Path

import click
import msgspec

from benchmarks.rigs.broker import Broker
from benchmarks.rigs.service import GROUNDWIRE, Service, Traffic, as_options, first_of_each, topic_settings
from groundwire.streaming.events import Done, Verdict, decode_outbound, encode
from groundwire.streaming.files.entries import BadEntry
from groundwire.streaming.files.records import read_records, summarize

TOLERANCE = 2.01e-4  # scores agree to 1e-4 before they are rounded to four places


def same(left, right):
    if isinstance(left, dict):
        return left.keys() == right.keys() and all(same(left[key], right[key]) for key in left)
    if isinstance(left, list):
        return len(left) == len(right) and all(map(same, left, right))
    return abs(left - right) <= TOLERANCE if isinstance(left, float) else left == right


def kcat(connection, topic):
    """Each stream's values, with the times at which the broker took them."""
    output = subprocess.check_output(["kcat", "-CeqJ", "-b", connection.address, "-t", topic])
    streams = defaultdict(list)
    for record in map(json.loads, output.splitlines()):
        streams[record["key"]].append((record["ts"] / 1000, record["payload"]))
    return streams


@click.command(help=__doc__)
@click.argument("file")
@click.option("--records", default=50)
@click.option("--bundle", default="small")
@click.option("--in-flight", default=4, help="Answers being written together.")
@click.option("--rate", default=15, help="Deltas of four characters a second, in each answer.")
def main(file, records, bundle, in_flight, rate):
    entries = (entry[1] for entry in read_records(file) if not isinstance(entry, BadEntry))
    chosen = [msgspec.structs.replace(r, id=f"answer-{n}") for n, r in enumerate(islice(entries, records))]
    names = [record.id for record in chosen]
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder)) as broker:
        path, connection = Path(folder, "answers.jsonl"), broker.connection()
        path.write_bytes(b"\n".join(map(encode, chosen)))
        with (
            Service(bundle, connection, overload_seconds=3600, precision="exact"),
            Traffic(connection) as traffic,
        ):
            options = as_options({**topic_settings(connection), "in_flight": in_flight, "rate": rate})
            began = time.time()
            subprocess.run([GROUNDWIRE, "send", path, *options], check=True)
            for name in names:
                traffic.wait_for(Done, [name])
        answers, verdicts = (
            kcat(connection, connection.answers_topic),
            kcat(connection, connection.verdicts_topic),
        )
        checked = subprocess.check_output(
            [GROUNDWIRE, "check", path, "--json", "--bundle", bundle],
            env=os.environ | {"GROUNDWIRE_PRECISION": "exact"},
        )

    equal = readable = early = several = 0
    for name, expected in zip(names, map(json.loads, checked.splitlines()), strict=True):
        timed = [(at, decode_outbound(value)) for at, value in verdicts[name]]
        result = summarize(name, first_of_each(traffic.events[name]))
        equal += same(json.loads(encode(result)), expected)
        readable += [event for _, event in timed] == traffic.events[name]
        times = [at for at, event in timed if isinstance(event, Verdict)]
        several += len(times) > 1
        early += len(times) > 1 and times[0] < answers[name][-1][0]
    seconds = max(events[-1][0] for events in verdicts.values()) - began
    print(f"{len(names)} answers, {sum(map(len, answers.values())):,} records, in {seconds:.1f} s")
    print(f"equal to `check`: {equal} of {len(names)}")
    print(f"read back the same by kcat: {readable} of {len(names)}")
    print(f"with a verdict before their `end`: {early} of the {several} that have several verdicts")
    sys.exit(not (equal == readable == len(names) and early == several))


if __name__ == "__main__":
    main()
