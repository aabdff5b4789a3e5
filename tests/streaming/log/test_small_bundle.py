"""The shipped model through a crash."""

from benchmarks.rigs.service import first_of_each
from benchmarks.rigs.worker import Rig, answer_events
from groundwire.detectors.bundle.bundle import Bundle
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.files.records import summarize
from tests.support.streams import assert_same, exact_engine, run

ANSWER = "The bridge opened in 1932. To repeat, the bridge opened in 1958."


def test_a_wrong_year_after_a_crash_is_flagged_as_it_would_be_without_one():
    detector, events = exact_engine(Bundle.open()).detector, answer_events("moved", ANSWER)
    (undisturbed,) = run(Engine(detector), events)
    rig = Rig(detector)
    rig.write(*events[:-2])
    assert first_of_each(rig.run()["moved"])
    detector.reset()
    rig.restart(detector)
    rig.write(*events[-2:])
    published = first_of_each(rig.run()["moved"])
    assert_same(published, undisturbed)
    assert any("1958" in span.text for span in summarize(None, published).spans)
