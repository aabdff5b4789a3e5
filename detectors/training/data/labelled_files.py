"""Reads labelled records, and RAGTruth's own `response.jsonl` and `source_info.jsonl`."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from groundwire.detectors.training.data.case_files import read_cases
from groundwire.detectors.training.data.examples import Example, Mark
from groundwire.detectors.training.fit.store import content_key
from groundwire.streaming.conversation import source_texts
from groundwire.streaming.events import Source, convert
from groundwire.streaming.files.entries import BadEntry, MissingField, Row, UnreadableFile, parse_each
from groundwire.streaming.files.fields import FIELD_NAMES, Columns
from groundwire.streaming.files.formats import read_rows
from groundwire.streaming.files.records import Record, row_record
from groundwire.streaming.offsets import whole_characters

_PASSAGE_HEADING = re.compile(r"(?:^|\n+)passage \d+:")
_QUESTIONS = {"Summary": "Summarize the article.", "Data2txt": "Write an overview from the data."}


Shaped = TypeVar("Shaped")


class _Labels(msgspec.Struct, kw_only=True):
    task: str = "Own"
    group: str | int | None = None  # unset, answers with the same sources form one
    spans: tuple[Mark, ...] | None = None
    faithful: bool | None = None
    split: str = ""
    unsure: tuple[Mark, ...] = ()
    weight: float = 1.0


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
    read: list[tuple[str, Example | _Response]] = []
    sources: dict[str, _SourceInfo] = {}
    wanted = Columns(FIELD_NAMES, columns)
    for path in paths:
        try:
            if path.suffix == ".toml":
                cases = list(read_cases(path, path.resolve().parent.name, lambda template: template.twins(1)))
                read += [(str(path), case) for case in cases]
                continue
            for entry in parse_each(read_rows(path, wanted), partial(_read_row, path, wanted, split)):
                if isinstance(entry, BadEntry):
                    report(f"{path}: {entry}")
                elif isinstance(entry, _SourceInfo):
                    sources[str(entry.source_id)] = entry
                elif entry:
                    read.append(entry)
        except ValueError as error:
            report(str(error) if isinstance(error, UnreadableFile) else f"{path}: {error}")
    examples = []
    for place, one in read:
        try:
            examples.append(_example(*_join(one, sources), place) if isinstance(one, _Response) else one)
        except ValueError as error:
            report(f"{place}: {error}")
    return examples


def _read_row(
    path: Path, columns: Columns, split: str, row: Row
) -> tuple[str, Example | _Response] | _SourceInfo | None:
    """None for a row of the other split."""
    place = f"{path}: {row.place}"
    if {"source_id", "source_info"} <= row.values.keys():
        return convert(row.values, _SourceInfo)
    if {"source_id", "labels", "split", "response"} <= row.values.keys() and not row.in_cells:
        response = convert(row.values, _Response)
        return (place, response) if response.split == split else None
    fields = columns.read(row)
    labels = convert(fields.values, _Labels)
    if labels.split.strip().lower() == "test" and split != "test":
        return None
    if labels.spans is None and labels.faithful is None:
        raise MissingField("it needs `spans` or `faithful`", columns.advice(["faithful"], row.values))
    return place, _example(row_record(fields), labels, place)


def _join(response: _Response, sources: dict[str, _SourceInfo]) -> tuple[Record, _Labels]:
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
    spans = tuple(Mark(label.start, label.end, label.label_type) for label in response.labels)
    return (
        Record(id=response.id, question=question, sources=texts, answer=response.response),
        _Labels(task=info.task_type, group=response.source_id, spans=spans),
    )


def _example(record: Record, labels: _Labels, place: str) -> Example:
    record, labels = _encodable(record), _encodable(labels)
    sources = tuple(source.text for source in source_texts(record.sources))
    messages = None if record.messages is None else tuple(record.messages)
    has_evidence = messages is not None or any(any(map(str.isalnum, source)) for source in sources)
    if not record.answer.strip() or not has_evidence:
        raise ValueError("it has no answer or no sources to learn from")
    if labels.spans and labels.faithful:
        raise ValueError("it has `spans`, and yet is `faithful`")
    for mark in (*(labels.spans or ()), *labels.unsure):
        if not 0 <= mark.start <= mark.end <= len(record.answer):
            raise ValueError(
                f"the span {mark.start}-{mark.end} is not inside the answer's {len(record.answer)} characters"
            )
    return Example(
        id=whole_characters(place) if record.id is None else str(record.id),
        task=labels.task,
        group=content_key(sources, *(messages or ())).hex() if labels.group is None else str(labels.group),
        question=record.question or "",
        sources=sources,
        answer=record.answer,
        messages=messages,
        pasted_context=record.pasted_context,
        spans=labels.spans or (),
        wrong_somewhere=labels.faithful is False and not labels.spans,
        unsure=labels.unsure,
        weight=labels.weight,
    )


def _encodable(value: Shaped) -> Shaped:
    """Any of its texts may be hashed or stored later, where half of a surrogate pair would end the run."""
    text = json.dumps(msgspec.to_builtins(value), ensure_ascii=False)
    whole = whole_characters(text)
    return value if whole == text else convert(json.loads(whole), type(value))
