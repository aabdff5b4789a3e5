"""Time limits, admission, pausing and shedding."""

from benchmarks.rigs.service import assert_sound
from benchmarks.rigs.worker import RationedDetector, Rig, answer_events
from groundwire.streaming.events import Delta, Done, Verdict
from groundwire.streaming.log.interface import LogUnavailable

FLAGGED, OVERLOADED = ("flagged", None), ("unverified", "overloaded")


def crowd(count):
    return [event for number in range(count) for event in answer_events(f"crowd-{number}")]


def test_a_stream_without_an_end_goes_idle_and_frees_the_offset():
    rig = Rig(idle_seconds=10)
    rig.write(*answer_events("left")[:3])
    rig.run()
    assert not isinstance(rig.run(seconds=9)["left"][-1], Done)
    assert rig.broker.commits[0].offset == 0
    *_, verdict, done = rig.run(seconds=2)["left"]
    assert (done.reason, done.release) == ("idle", verdict.end)
    rig.run(seconds=1)
    assert rig.broker.commits[0].offset == 3


def test_a_stream_that_trickles_for_ever_ends():
    rig = Rig(idle_seconds=10, lifetime_seconds=30)
    rig.write(answer_events("slow")[0])
    for seq in range(1, 6):
        rig.run(seconds=9)
        rig.write(Delta("slow", seq, "and "))
    assert rig.ending("slow") == ("unverified", "lifetime_exceeded")


def test_a_backlog_is_judged_by_record_time():
    rig, silent = Rig(idle_seconds=10), answer_events("silent")
    rig.write(*silent[:2])
    for event in answer_events("steady"):
        rig.now += 5
        rig.write(event)
    rig.write(*silent[2:])
    rig.run(seconds=86_400)
    assert (rig.ending("steady"), rig.ending("silent")) == (FLAGGED, ("unverified", "idle"))


def test_a_record_from_the_future_times_nothing_out():
    rig, events = Rig(), answer_events("live")
    rig.write(*events[:2])
    rig.now += 86_400
    rig.write(*answer_events("early"))
    rig.now -= 86_400
    rig.write(*events[2:])
    rig.run(seconds=1000)
    assert rig.ending("live") == FLAGGED


def test_nothing_goes_idle_while_the_log_cannot_be_reached():
    rig, events = Rig(idle_seconds=10), answer_events("live")
    rig.write(*events[:2])
    rig.run()
    rig.write(*events[2:])

    def unreachable(_):
        raise LogUnavailable

    poll, rig.log.ends = rig.log.poll, unreachable
    rig.log.poll = lambda seconds, _: poll(seconds, [0])
    rig.run(seconds=100)
    del rig.log.ends, rig.log.poll
    rig.run(seconds=5)
    assert rig.ending("live") == FLAGGED


def test_a_backlog_beyond_the_limits_waits_in_the_log_and_is_all_judged():
    rig = Rig(RationedDetector("1958", room=2), open_streams=10)
    rig.write(*crowd(200))
    rig.worker.turn()
    assert rig.engine.open_streams <= 10
    while len(rig.run()) < 200:
        pass
    assert {rig.ending(f"crowd-{number}") for number in range(200)} == {FLAGGED}


def test_a_full_engine_pauses_other_partitions_and_never_starves_an_open_stream():
    rig, live = Rig(RationedDetector("1958", room=1), partitions=2), answer_events("live")
    rig.write(*live[:2])
    rig.run()
    rig.write(*crowd(100), *live[2:-1])
    rig.run()
    rig.write(*answer_events("elsewhere"), partition=1)
    events = rig.run(seconds=1)
    assert sum(isinstance(event, Verdict) for event in events["live"]) == 3
    assert (rig.worker.load.open_streams, rig.worker.load.lag) == (101, len(live))

    rig.run(seconds=61)
    assert {rig.ending(f"crowd-{number}") for number in range(100)} == {OVERLOADED}
    rig.write(live[-1], *answer_events("later"))
    rig.run()
    assert rig.ending("live") == rig.ending("later") == FLAGGED


def test_streams_past_the_open_limits_are_refused_at_once():
    for limit in ({"open_streams": 1}, {"open_source_chars": 10}):
        rig = Rig(**limit)
        rig.write(answer_events("live")[0])
        rig.run()
        rig.write(*crowd(1))
        rig.run()
        assert rig.ending("crowd-0") == OVERLOADED


def test_a_stream_shed_after_a_failover_ends_after_its_published_verdicts():
    rig = Rig()
    rig.write(*answer_events("moved")[:-1])
    verdict = rig.run()["moved"][-1]
    rig.restart(RationedDetector(room=0))
    rig.run()
    events = rig.run(seconds=61)["moved"]
    assert events[-1] == Done("moved", verdict.seq + 1, "unverified", 0.9, verdict.release, "overloaded")
    assert_sound(events)


def test_a_drain_judges_what_was_read_and_leaves_open_streams_to_the_next_owner():
    rig, unfinished = Rig(RationedDetector("1958", room=2)), answer_events("unfinished")
    whole = crowd(5)
    rig.write(*whole, *unfinished[:3])
    rig.worker.turn()
    rig.worker.drain(seconds=5)
    assert {rig.ending(f"crowd-{number}") for number in range(5)} == {FLAGGED}
    assert rig.broker.commits[0].offset == len(whole)
    rig.restart()
    rig.write(*unfinished[3:])
    assert_sound(rig.run()["unfinished"])
