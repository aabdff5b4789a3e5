"""Has a real LLM answer the conversations' questions under `repair`, and counts what that changes.

python -m benchmarks.repair URL MODEL OUT [--questions 100]

An answer's first attempt is the one that it would be without repair. OUT gets each answer, to be read by
someone other than the detector, and a stopped run goes on from it.
"""

import json
import time
from pathlib import Path
from statistics import median

import click
from openai import OpenAI

from groundwire import Guard
from groundwire.detectors.training.data.case_files import read_cases

CASES = Path(__file__).parent / "chat"
_INSTRUCTION = "Answer the user in two or three sentences, from these sources alone."


def conversations():
    """With all the evidence in the system message, as a small model's template has no tool results."""
    for path in sorted(CASES.glob("*/*.toml")):
        for example in read_cases(path, "", lambda template: template.twins(1)[:1]):
            sources, turns, *_ = example.conversation
            system = "\n\n".join([_INSTRUCTION, *(source.text for source in sources)])
            said = [{"role": "user" if turn.by_user else "assistant", "content": turn.text} for turn in turns]
            yield example.group, [{"role": "system", "content": system}, *said]


def answer(guard, llm, model, messages):
    def generate(more=()):
        asked = {"model": model, "messages": [*messages, *more], "temperature": 0, "max_tokens": 120}
        return llm.chat.completions.create(**asked, stream=True)

    began, flagged, text, withheld = time.monotonic(), None, "", []
    items = guard.stream(
        generate(), messages=messages, policy="repair", restart=lambda r: generate(r.messages)
    )
    for item in items:
        text += item.text
        if item.withheld:
            flagged = flagged or time.monotonic()
            withheld.append(item.withheld.text)
    ended = time.monotonic()
    seconds = {"first_seconds": (flagged or ended) - began, "added_seconds": ended - (flagged or ended)}
    return {"messages": messages, "text": text, "withheld": withheld, "status": item.done.status, **seconds}


@click.command(help=__doc__)
@click.argument("url")
@click.argument("model")
@click.argument("out", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--questions", default=100)
def main(url, model, out, questions):
    out.touch()
    rows = [json.loads(line) for line in out.read_text().splitlines()]
    with Guard() as guard, OpenAI(base_url=url, api_key="none") as llm, out.open("a") as file:
        for messages in list(dict(conversations()).values())[len(rows) : questions]:
            rows.append(answer(guard, llm, model, messages))
            print(json.dumps(rows[-1]), file=file, flush=True)
    clean, tried = (
        [row for row in rows if row["status"] == "grounded"],
        [row for row in rows if row["withheld"]],
    )
    print(f"of {len(rows)}, no flag: {sum(not row['withheld'] for row in clean)}; with repair: {len(clean)}")
    for name in ("first_seconds", "added_seconds") if tried else ():
        print(f"median {name} of the {len(tried)} flagged: {median(row[name] for row in tried):.1f}")


if __name__ == "__main__":
    main()
