import json
from pathlib import Path

from jsonschema import Draft202012Validator

from benchmarks.rigs.scripted import ScriptedDetector
from groundwire.streaming.client.schema import event_schema
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import encode
from groundwire.streaming.files.records import parse_record, record_events


def test_the_published_schema_is_current():
    published = Path(__file__).parents[3] / "docs" / "events.schema.json"
    assert json.loads(published.read_text()) == event_schema(), (
        "run: groundwire schema > docs/events.schema.json"
    )


def test_it_accepts_real_events_and_refuses_wrong_ones():
    Draft202012Validator.check_schema(event_schema())
    validator, engine = Draft202012Validator(event_schema()), Engine(ScriptedDetector("1958"))
    record = parse_record({"sources": ["In 1932.", {"text": {"year": 1932}}], "answer": "Hi. In 1958."})
    events = list(record_events(record, "s"))
    for event in events:
        engine.submit(event)
    wire = [json.loads(encode(event)) for event in [*events, *engine.drain()]]
    assert {event["type"] for event in wire} == {"start", "delta", "end", "alert", "verdict", "done"}
    assert all(validator.is_valid({**event, "added_later": 1}) for event in wire)
    assert not validator.is_valid({**wire[0], "policy": "drop"})
    assert not validator.is_valid({"type": "delta", "stream": "s", "seq": 1})
