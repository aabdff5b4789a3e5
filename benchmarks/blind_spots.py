"""Checks small hard cases, and then each again behind a paragraph of pleasantries.

python -m benchmarks.blind_spots [--bundle small]
"""

import json
from pathlib import Path

import click

from groundwire import Guard

CASES = Path(__file__).parents[1] / "tests" / "support" / "blind_spots.jsonl"
PLEASANTRIES = (
    "Hello, and thank you for getting in touch! I'm sorry that you have had to wait, and I appreciate your "
    "patience. It's a very good question, and I'm glad to help with it. Please let me know if anything is "
    "unclear, or if you would like me to go into more detail, as I'd be happy to explain further.\n\n"
)


def read_cases():
    return [json.loads(line) for line in CASES.read_text("utf-8").splitlines()]


def is_right(case, result):
    """A faithful answer is grounded. A wrong one has a span on its fault."""
    if not case["wrong"]:
        return result.status == "grounded"
    faults = [(at := case["answer"].rindex(text), at + len(text)) for text in case["wrong"]]
    hits = [
        span for span in result.spans if any(span.start < end and start < span.end for start, end in faults)
    ]
    if case["kind"] != "evidence":
        return bool(hits)
    return any(case["evidence"] in found.text for span in hits for found in span.evidence[:1])


@click.command(help=__doc__)
@click.option("--bundle", default="small")
def main(bundle):
    cases = read_cases()
    with Guard(bundle=bundle) as guard:
        plain = list(guard.check_many(cases))
        polite = list(guard.check_many(case | {"answer": PLEASANTRIES + case["answer"]} for case in cases))
    missed = [case["id"] for case, result in zip(cases, plain, strict=True) if not is_right(case, result)]
    changed = [a.id for a, b in zip(plain, polite, strict=True) if a.status != b.status]
    print(f"right: {len(cases) - len(missed)} of {len(cases)}; not: {' '.join(missed)}")
    print(f"changed by pleasantries: {len(changed)} of {len(cases)}: {' '.join(changed)}")


if __name__ == "__main__":
    main()
