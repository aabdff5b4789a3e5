"""The engine over the real detector: exceptions, large sources, and memory."""

import pytest

from groundwire.streaming.events import Done, Verdict, abandoning
from groundwire.streaming.limits import MOST_ID_CHARS, Limits
from tests.support.streams import assert_same, check, events_for, exact_engine, run


@pytest.fixture
def engine(tiny):
    return exact_engine(tiny, step_tokens=200)


@pytest.fixture
def english(cases):
    return [case for case in cases.values() if case["answer"].isascii()][:4]


def assert_empty(engine):
    analyzer = engine.detector.analyzer
    analyzer.sources.evict()
    assert (engine.open_streams, analyzer.pool.used, engine.detector.cache_use) == (0, 0, 0)


@pytest.mark.parametrize("failing_pass", [1, 3, 12])
def test_an_exception_in_a_packed_pass_changes_no_verdict(engine, english, failing_pass, monkeypatch):
    streams = [[events_for(case, range(0, 300, 9)) for case in english * 2] for _ in range(2)]
    expected = run(engine, *streams[0])
    engine.detector.reset()
    model, passes = engine.detector.analyzer.model, iter(range(1, 10_000))
    forward = model.forward

    def failing(pool, *runs):
        if next(passes) == failing_pass:
            pool.keys_values[:, :, :4000] = float("nan")
            raise RuntimeError
        return forward(pool, *runs)

    monkeypatch.setattr(model, "forward", failing)
    for events, undisturbed in zip(run(engine, *streams[1], step_share=0.1), expected, strict=True):
        assert_same(events, undisturbed)
    assert next(passes) > failing_pass
    assert_empty(engine)


def test_a_stream_that_always_raises_ends_alone_and_its_text_stays_out_of_the_log(
    engine, english, monkeypatch, caplog
):
    expected = run(engine, *(events_for(case) for case in english))
    prompter = engine.detector.analyzer.prompter
    tokenize = prompter.word

    def failing(word):
        if word.text == "Xyzzy":
            raise ValueError(word.text)
        return tokenize(word)

    monkeypatch.setattr(prompter, "word", failing)
    monkeypatch.setattr(engine.detector, "reset", lambda: pytest.fail("the others were read again"))
    poisoned = events_for({**english[0], "answer": "It is so. Xyzzy is not."}, [5, 12])
    bad, *others = run(engine, poisoned, *(events_for(case, [20, 40]) for case in english))
    assert (bad[-1].status, bad[-1].reason) == ("unverified", "internal_error")
    for events, undisturbed in zip(others, expected, strict=True):
        assert_same(events, undisturbed)
    assert "ValueError" in caplog.text and "Xyzzy" not in caplog.text
    assert_empty(engine)


def test_a_stream_that_cannot_be_opened_ends_alone(engine, english, monkeypatch):
    open_reading = engine.detector.open
    monkeypatch.setattr(
        engine.detector,
        "open",
        lambda name, asked, *rest: open_reading(name, asked, *rest) if asked.question else 1 / 0,
    )
    streams = [events_for({**english[0], "question": question}) for question in ("Why?", None, "How?")]
    assert [events[-1].reason for events in run(engine, *streams, step_share=0)] == [
        None,
        "internal_error",
        None,
    ]
    assert_empty(engine)


def test_a_short_stream_is_done_while_a_huge_source_is_still_being_read(engine, english):
    source = " ".join(f"Shelf {number} holds {number * 7} boxes." for number in range(17_000))
    assert len(source) > 500_000
    huge, short = (
        events_for({"sources": [source], "answer": "Shelf 3 holds 21 boxes."}),
        events_for(english[0]),
    )
    for event in huge + short:
        engine.submit(event)
    events = [event for event in engine.drain() if isinstance(event, Verdict | Done)]
    assert [event.stream for event in events[-2:]] == [huge[0].stream] * 2
    assert events[-1].reason is None
    assert_empty(engine)


def test_running_out_of_memory_shrinks_the_step_and_reads_nothing_again(tiny, english, monkeypatch):
    engine = exact_engine(tiny)
    expected = run(engine, *(events_for(case) for case in english), step_share=0)
    analyzer = engine.detector.analyzer
    engine.detector.reset()
    forward, step_tokens = analyzer.model.forward, analyzer.step_tokens

    def cramped(pool, answers, prompts):
        states = forward(pool, answers, prompts)  # it has written to the cache, as a real pass may have
        if len(answers) > 1:
            raise MemoryError
        return states

    monkeypatch.setattr(analyzer.model, "forward", cramped)
    monkeypatch.setattr(engine.detector, "reset", lambda: pytest.fail("every stream was read again"))
    found = run(engine, *(events_for(case) for case in english), step_share=0)
    for events, undisturbed in zip(found, expected, strict=True):
        assert_same(events, undisturbed)
    assert analyzer.step_tokens < step_tokens
    assert_empty(engine)


LONG = {"sources": ["Shelf 3 holds 21 boxes."], "answer": "Shelf 3 holds many boxes. " * 2000}


def test_an_abandoned_answer_is_scored_no_further(engine):
    events = events_for(LONG)
    for event in events:
        engine.submit(event)
    while not any(isinstance(event, Verdict) for event in engine.step()):
        pass
    engine.submit(abandoning(events[0].stream))
    (done,) = engine.drain()
    assert (done.status, done.reason) == ("unverified", "aborted")
    assert_empty(engine)


def test_a_long_answer_sent_whole_does_not_hold_up_a_later_stream(engine, english):
    long, short = events_for(LONG), events_for(english[0])
    for event in long:
        engine.submit(event)
    for _ in range(30):
        engine.step()
    for event in short:
        engine.submit(event)
    served_first = 0
    for event in engine.drain():
        if isinstance(event, Done):
            break
        served_first += isinstance(event, Verdict) and event.stream == long[0].stream
    assert event.stream == short[0].stream
    assert served_first < 20


def test_a_source_at_a_limit_is_checked_and_one_past_it_is_refused(tiny):
    engine, answer = exact_engine(tiny, limits=Limits(source_chars=100)), "It is open."

    def reason(text, name="a"):
        return check(engine, {"sources": [{"id": name, "text": text}], "answer": answer}).reason

    text = "The shop is open. " * 10
    assert [reason(text[:100]), reason(text[:50], "a" * MOST_ID_CHARS)] == [None, None]
    assert {reason(text[:101]), reason(text[:50], "a" * (MOST_ID_CHARS + 1))} == {"sources_too_large"}
