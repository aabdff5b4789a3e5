"""The shipped model through a crash."""

from groundwire.detectors.bundle import Bundle
from groundwire.detectors.loading import load_detector
from groundwire.services.engine import Engine
from groundwire.streaming.records import summarize
from tests.support.rig import Rig, answer_events
from tests.support.service import first_of_each
from tests.support.streams import assert_same, run

ANSWER = "The bridge opened in 1932. To repeat, the bridge opened in 1958."


def test_a_wrong_year_after_a_crash_is_flagged_as_it_would_be_without_one():
    detector, events = load_detector(Bundle.open()), answer_events("moved", ANSWER)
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
