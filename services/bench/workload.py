"""The answers that are replayed, cut into the deltas that a generator would send."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from uuid import uuid4

from msgspec.structs import replace

from groundwire.detectors.training.data.built_in import EVERYDAY, built_in_examples
from groundwire.detectors.training.data.examples import by_group
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.events import Delta, End, Inbound, Start
from groundwire.streaming.files.entries import BadEntry
from groundwire.streaming.files.records import Record, read_records

_CASES_IN_SOURCES, _CASES_IN_ANSWER = 6, 3


class Replayed(NamedTuple):
    record: Record
    deltas: list[str]  # one token each

    @property
    def context(self) -> str:
        sources, turns, *_ = self.record.conversation
        return "\n\n".join([*(turn.text for turn in turns), *(source.text for source in sources)])

    def uncached(self) -> "Replayed":
        """With sources that no service has read, so that nothing is cached from an earlier run."""
        return self._replace(
            record=replace(
                self.record, sources=[_marked(source.text) for source in source_texts(self.record.sources)]
            )
        )

    def events(self, stream: str) -> list[Inbound]:
        start = Start(stream=stream, seq=0, **self.record.start_fields())
        deltas = [Delta(stream, seq, text) for seq, text in enumerate(self.deltas, 1)]
        return [start, *deltas, End(stream, len(deltas) + 1)]


def _marked(source: str) -> str:
    """A title stands before each of a source's windows, so a new one makes them all new."""
    title = f"Search {uuid4().hex[:4]}"
    return f'{{"search": "{title}", {source[1:]}' if source.startswith('{"') else f"{title}\n{source}"


def invented_records() -> Iterator[Record]:
    """Held-out everyday cases, joined to the size of a usual retrieval."""
    groups = by_group(built_in_examples(EVERYDAY, "held-out"))
    rng = random.Random(0)
    for _ in groups:
        cases = [group[0] for group in rng.sample(groups, _CASES_IN_SOURCES)]
        yield Record(
            question=" ".join(case.question for case in cases[:_CASES_IN_ANSWER]),
            sources=[source for case in cases for source in case.sources],
            answer="\n\n".join(case.answer for case in cases[:_CASES_IN_ANSWER]),
        )


def read_workload(file: str | None, source_times: int, skip: Callable[[BadEntry], None]) -> list[Record]:
    """A file's records, or invented ones."""
    records = [] if file else list(invented_records())
    for entry in read_records(file) if file else ():
        if isinstance(entry, BadEntry):
            skip(entry)
        else:
            records.append(entry[1])
    if not (records := distinct(records)):
        raise ValueError(f"{file} has no answers to replay")
    return with_longer_sources(records, source_times)


def distinct(records: Sequence[Record]) -> list[Record]:
    """One record for each set of sources, shuffled: a shared prefix would flatter Groundwire."""
    kept = list(
        {
            repr((record.sources, record.messages)): record for record in records if record.answer.strip()
        }.values()
    )
    random.Random(0).shuffle(kept)
    return kept


def with_longer_sources(records: Sequence[Record], times: int) -> list[Record]:
    """Each record's sources, followed by those of the next ones."""
    return [
        replace(
            record,
            sources=[
                source for step in range(times) for source in records[(place + step) % len(records)].sources
            ],
        )
        for place, record in enumerate(records)
    ]


def replayed(record: Record, tokenizer: Any) -> Replayed:
    starts = {start for start, _ in tokenizer.encode(record.answer, add_special_tokens=False).offsets}
    cuts = sorted(starts | {0, len(record.answer)})
    return Replayed(record, [record.answer[start:end] for start, end in pairwise(cuts)])
