"""The answers that are replayed, cut into the deltas that a generator would send."""

import random
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple
from uuid import uuid4

from msgspec.structs import replace

from groundwire.detectors.training.data.everyday_cases import everyday_examples
from groundwire.detectors.training.data.examples import by_group
from groundwire.streaming.events import Delta, End, Inbound, Start
from groundwire.streaming.files.json_files import BadEntry
from groundwire.streaming.files.records import Record, read_records
from groundwire.streaming.stream import source_texts

_CASES_IN_SOURCES, _CASES_IN_ANSWER = 6, 3


class Replayed(NamedTuple):
    record: Record
    deltas: list[str]  # one token each

    @property
    def context(self) -> str:
        return "\n\n".join(
            [self.record.question or "", *(text for _, text in source_texts(self.record.sources))]
        )

    def uncached(self) -> "Replayed":
        """With a first source that no service has read, so that it shares no prompt with an earlier run."""
        sources = [f"Search {uuid4().hex[:4]}.", *(text for _, text in source_texts(self.record.sources))]
        return self._replace(record=replace(self.record, sources=list(sources)))

    def events(self, stream: str) -> list[Inbound]:
        start = Start(stream=stream, seq=0, question=self.record.question, sources=self.record.sources)
        deltas = [Delta(stream, seq, text) for seq, text in enumerate(self.deltas, 1)]
        return [start, *deltas, End(stream, len(deltas) + 1)]


def invented_records() -> Iterator[Record]:
    """Held-out everyday cases, joined to the size of a usual retrieval."""
    groups = by_group(everyday_examples("held-out"))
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
    kept = list({repr(record.sources): record for record in records if record.answer.strip()}.values())
    random.Random(0).shuffle(kept)
    return kept


def with_longer_sources(records: Sequence[Record], times: int) -> list[Record]:
    """Each record's sources, followed by those of the next ones."""
    return [
        Record(
            question=record.question,
            sources=[
                source for step in range(times) for source in records[(place + step) % len(records)].sources
            ],
            answer=record.answer,
        )
        for place, record in enumerate(records)
    ]


def replayed(record: Record, tokenizer: Any) -> Replayed:
    starts = {start for start, _ in tokenizer.encode(record.answer, add_special_tokens=False).offsets}
    cuts = sorted(starts | {0, len(record.answer)})
    return Replayed(record, [record.answer[start:end] for start, end in pairwise(cuts)])
