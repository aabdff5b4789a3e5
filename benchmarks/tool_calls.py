"""Checks the true tool calls of Schema-Guided Dialogue, and then each with an identifier or amount changed.

python -m benchmarks.tool_calls FILE [--split test]

A row has the turns as `user:` and `agent:` lines in `question`, and each call's `arguments` in `sources`.
Only the turns are evidence: a call's own result would repeat its arguments.
"""

import json
import random
import re
from collections import Counter

import click

from groundwire.detectors.text.arguments import ArgumentCheck
from groundwire.streaming.conversation import Conversation, Turn
from groundwire.streaming.files.json_files import read_objects


def calls(file, split):
    """Each call once, with the earliest conversation that has it."""
    found = {}
    for entry in read_objects(file):
        row = entry.value
        for source in row["sources"] if row["split"] == split else ():
            key = row["group"], json.dumps(json.loads(source)["arguments"])
            found[key] = min(found.get(key, row["question"]), row["question"], key=len)
    for (_, arguments), question in found.items():
        turns = (Turn(line.startswith("user"), line.partition(": ")[2]) for line in question.splitlines())
        yield json.loads(arguments), ArgumentCheck(Conversation((), tuple(turns)))


def kind(name, value):
    if re.fullmatch(r"\d+(\.\d+)?", value):
        return "amount" if "amount" in name or "price" in name else "count"
    if name.endswith("name"):
        return "name with a digit" if re.search(r"\d", value) else None
    is_moment = re.fullmatch(r"[\d:-]+", value) and ("date" in name or "time" in name or ":" in value)
    return "date or time" if is_moment else "identifier or address" if re.search(r"\d", value) else None


def changed(value, rng):
    """One digit of its first number, or for a date or time of its last."""
    numbers = list(re.finditer(r"\d+", value))
    number = numbers[-1 if re.fullmatch(r"[\d:-]+", value) else 0]
    place = number.end() - 1 if len(numbers) > 1 else rng.randrange(*number.span())
    return value[:place] + rng.choice("23456789".replace(value[place], "")) + value[place + 1 :]


@click.command(help=__doc__)
@click.argument("file")
@click.option("--split", default="test")
def main(file, split):
    rng, tried, flagged = random.Random(0), Counter(), Counter()
    for arguments, check in calls(file, split):
        trials = [("true calls", arguments, None)]
        trials += [
            (f"changed {own}", arguments | {name: changed(value, rng)}, name)
            for name, value in arguments.items()
            if (own := kind(name, value))
        ]
        for label, sent, name in trials:
            tried[label] += 1
            flagged[label] += any(
                name in (None, own.path) for own in check([(json.dumps(sent), {})]).unsupported
            )
    for label, count in tried.items():
        print(f"{label:32}{flagged[label] / count:6.1%} flagged of {count:,}")


if __name__ == "__main__":
    main()
