"""Reads labelled records, and RAGTruth's own `response.jsonl` and `source_info.jsonl`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from groundwire.detectors.training.data.case_files import read_cases
from groundwire.detectors.training.data.examples import Example, Mark
from groundwire.detectors.training.fit.store import content_key
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.events import Source
from groundwire.streaming.files.json_files import BadEntry, read_objects
from groundwire.streaming.messages import Message
from groundwire.streaming.offsets import whole_characters

_PASSAGE_HEADING = re.compile(r"(?:^|\n+)passage \d+:")
_QUESTIONS = {"Summary": "Summarize the article.", "Data2txt": "Write an overview from the data."}


class _Labelled(msgspec.Struct, kw_only=True):
    id: str | int | None = None
    task: str = "Own"
    group: str | int | None = None  # unset, answers with the same sources form one
    question: str | None = None
    sources: list[str | Source] | str = []
    messages: tuple[Message, ...] | None = None
    answer: str
    spans: tuple[Mark, ...] | None = None
    faithful: bool | None = None
    split: str | None = None
    unsure: tuple[Mark, ...] = ()


class _Label(msgspec.Struct):
    start: int
    end: int
    label_type: str


class _Response(msgspec.Struct):
    id: str | int
    source_id: str | int
    split: str
    response: str
    labels: list[_Label]


class _SourceInfo(msgspec.Struct):
    source_id: str | int
    task_type: str
    source_info: str | dict[str, Any]


def read_labelled(
    paths: Sequence[Path],
    split: Literal["train", "test"],
    report: Callable[[str], None],
    columns: Mapping[str, str] = {},
) -> list[Example]:
    """`split` chooses among RAGTruth's responses, and keeps test records out of training.

    A bad record is reported, and the others are kept.
    """
    examples = []
    records: list[tuple[str, _Labelled | _Response]] = []
    sources: dict[str, _SourceInfo] = {}
    for path in paths:
        if path.suffix == ".toml":
            try:
                examples += list(
                    read_cases(path, path.resolve().parent.name, lambda template: template.twins(1))
                )
            except ValueError as error:
                report(f"{path}: {error}")
            continue
        for entry in read_objects(path):
            place = f"{path}: line {entry.line}"
            if isinstance(entry, BadEntry):
                report(f"{place}: {entry.problem}")
                continue
            entry.value.update({field: entry.value.get(name) for field, name in columns.items()})
            try:
                if "source_info" in entry.value:
                    info = msgspec.convert(entry.value, _SourceInfo)
                    sources[str(info.source_id)] = info
                elif "source_id" not in entry.value:
                    if (record := msgspec.convert(entry.value, _Labelled)).split != "test" or split == "test":
                        records.append((place, record))
                elif (response := msgspec.convert(entry.value, _Response)).split == split:
                    records.append((place, response))
            except msgspec.ValidationError as error:
                report(f"{place}: {error}")
    for place, read in records:
        try:
            examples.append(_example(_join(read, sources) if isinstance(read, _Response) else read, place))
        except ValueError as error:
            report(f"{place}: {error}")
    return examples


def _join(response: _Response, sources: dict[str, _SourceInfo]) -> _Labelled:
    info = sources.get(str(response.source_id))
    if info is None:
        raise ValueError("its source_id is unknown: give RAGTruth's source_info.jsonl too")
    content, question = info.source_info, _QUESTIONS.get(info.task_type)
    texts: list[str | Source] = [
        content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
    ]
    if isinstance(content, dict) and "passages" in content:
        question = content.get("question")
        texts = [
            passage.strip() for passage in _PASSAGE_HEADING.split(content["passages"]) if passage.strip()
        ]
    return _Labelled(
        id=response.id,
        task=info.task_type,
        group=response.source_id,
        question=question,
        sources=texts,
        answer=response.response,
        spans=tuple(Mark(label.start, label.end, label.label_type) for label in response.labels),
    )


def _example(record: _Labelled, place: str) -> Example:
    given = [record.sources] if isinstance(record.sources, str) else record.sources
    sources = tuple(source.text for source in source_texts(given))
    has_evidence = record.messages is not None or any(any(map(str.isalnum, source)) for source in sources)
    if not record.answer.strip() or not has_evidence:
        raise ValueError("it has no answer or no sources to learn from")
    if record.spans is None and record.faithful is None:
        raise ValueError("it needs `spans` or `faithful`")
    if record.spans and record.faithful:
        raise ValueError("it has `spans`, and yet is `faithful`")
    for mark in (*(record.spans or ()), *record.unsure):
        if not 0 <= mark.start <= mark.end <= len(record.answer):
            raise ValueError(
                f"the span {mark.start}-{mark.end} is not inside the answer's {len(record.answer)} characters"
            )
    return Example(
        id=place if record.id is None else str(record.id),
        task=record.task,
        group=content_key(sources, *(record.messages or ())).hex()
        if record.group is None
        else str(record.group),
        question=whole_characters(record.question or ""),
        sources=sources,
        answer=whole_characters(record.answer),
        messages=record.messages,
        spans=record.spans or (),
        wrong_somewhere=record.faithful is False and not record.spans,
        unsure=record.unsure,
    )
