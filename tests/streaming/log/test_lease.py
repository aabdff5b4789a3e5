"""A slow broker holds up commits, and not verdicts."""

from benchmarks.rigs.worker import SESSION_SECONDS, Rig, answer_events
from groundwire.streaming.events import Done


def test_scoring_goes_on_during_a_flush_and_its_commit_covers_only_what_was_flushed():
    rig, acknowledged = Rig(), []
    rig.write(*(first := answer_events("first")))
    rig.run()
    deliver = rig.log.flush
    rig.log.flush = lambda: deliver() and (lambda: bool(acknowledged))
    rig.run(seconds=1)
    rig.write(*answer_events("second"))
    assert isinstance(rig.run()["second"][-1], Done)
    assert rig.broker.commits[0].offset == 0
    rig.log.flush = lambda: lambda: False
    acknowledged.append(True)
    rig.run()
    assert rig.broker.commits[0].offset == len(first)


def test_nothing_is_published_once_a_commit_has_gone_unanswered_for_half_a_session():
    rig, answered = Rig(), []
    rig.run()
    rig.log.commit = lambda _: lambda: bool(answered)
    rig.write(*answer_events("late"))
    assert not rig.run(seconds=SESSION_SECONDS / 2)
    answered.append(True)
    assert isinstance(rig.run()["late"][-1], Done)
