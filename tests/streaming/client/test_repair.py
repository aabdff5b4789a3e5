"""`repair` and `fallback` in the client. The scripted detector flags "1958"."""

import asyncio
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rigs.scripted import scripted_transport
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.seam import Seam
from groundwire.streaming.offsets import measure

SOURCE = "The bridge opened in 1932."
FIRST, WRONG, MENDED = "The bridge 🌉 is old.", " It opened in 1958.", "It opened in 1932. It is tall."


def repaired(client, first, *continuations, **options):
    asked, waiting = [], list(continuations)

    def restart(repair):
        asked.append(repair)
        return list(waiting.pop(0))

    items = list(client.stream(first, [SOURCE], policy="repair", restart=restart, **options))
    return "".join(item.text for item in items), items, asked


@pytest.mark.parametrize("offsets", ["chars", "utf16", "utf8"])
def test_the_reader_sees_one_stream_whose_offsets_fit_the_text_shown(client, offsets):
    text, items, (asked,) = repaired(client, list(FIRST + WRONG + " More."), MENDED, offsets=offsets)
    verdicts, done = [item.verdict for item in items if item.verdict], items[-1].done
    assert (text, done.status, done.release) == (f"{FIRST} {MENDED}", "grounded", measure(text, offsets))
    assert [verdict.seq for verdict in verdicts] + [done.seq] == [0, 1, 2, 3]
    assert [verdict.start for verdict in verdicts] + [done.release] == [0] + [v.end for v in verdicts]
    assert {event.stream for event in [*verdicts, done]} == {done.stream}
    (withheld,) = [item.withheld for item in items if item.withheld]
    assert (withheld.at, withheld.text) == (measure(FIRST, offsets), WRONG)
    shown, request = asked.messages
    assert shown == {"role": "assistant", "content": FIRST}
    assert '"1958" is wrong' in request["content"] and SOURCE in request["content"]


def test_the_first_generation_is_closed_before_the_second_starts(client):
    closed = []

    def endless():
        try:
            yield FIRST + WRONG
            while True:
                yield " "
                yield "More."
        finally:
            closed.append(True)

    items = client.stream(endless(), [SOURCE], policy="repair", restart=lambda _: [MENDED] * len(closed))
    assert "".join(item.text for item in items) == f"{FIRST} {MENDED}"


def test_after_its_attempts_it_blocks_and_shows_the_fallback(client):
    text, items, asked = repaired(client, [FIRST, WRONG], WRONG, "Or 1958 it was.", fallback="Ask us.")
    assert (text, items[-1].done.status) == (FIRST + "\n\nAsk us.", "blocked")
    assert [len(repair.withheld) for repair in asked] == [1, 2]
    assert len([item for item in items if item.withheld]) == 3


@pytest.mark.parametrize(
    ("continuations", "shown", "status", "withheld"),
    [
        (["You can go. More.", "You cannot go."], " You cannot go.", "grounded", 2),
        (["It is tall. You can go. More.", "Stay."], " It is tall. Stay.", "grounded", 2),
        (["You can go.", "Well, you can go!"], "", "blocked", 3),
        (["No, you can go."], " No, you can go.", "grounded", 1),
    ],
)
def test_a_withheld_sentence_said_again_is_withheld_though_it_would_pass(
    continuations, shown, status, withheld
):
    with closing(scripted_transport("Yes")) as transport:
        text, items, _ = repaired(Client(transport, timeout=60), [FIRST, " Yes, you can go."], *continuations)
    verdicts, done = [item.verdict for item in items if item.verdict], items[-1].done
    assert (text, done.status, done.release) == (FIRST + shown, status, len(FIRST + shown))
    assert [verdict.seq for verdict in verdicts] + [done.seq] == list(range(len(verdicts) + 1))
    left_out = [item.withheld for item in items if item.withheld]
    assert len(left_out) == withheld
    assert all(own.text[span.start : span.end] == span.text for own in left_out for span in own.spans)


def test_an_empty_reply_is_no_repair(client):
    text, items, _ = repaired(client, [WRONG], "")
    assert (text, items[-1].done.status) == ("", "blocked")


def test_a_restart_that_fails_leaves_the_answer_blocked(client):
    items = []
    with pytest.raises(ZeroDivisionError):
        items.extend(client.stream([FIRST, WRONG], [SOURCE], policy="repair", restart=lambda _: 1 / 0))
    assert items[-1].done.status == "blocked"


def test_restart_may_be_async(client):
    async def restart(_):
        return [MENDED]

    async def read():
        items = client.astream([FIRST, WRONG], [SOURCE], policy="repair", restart=restart)
        return "".join([item.text async for item in items])

    assert asyncio.run(read()) == f"{FIRST} {MENDED}"


@pytest.mark.parametrize(
    ("options", "reason"), [({}, "needs `restart`"), ({"restart": list, "mode": "pass_through"}, "be seen")]
)
def test_repair_is_refused_where_it_cannot_work(client, options, reason):
    with pytest.raises(ValueError, match=reason):
        client.stream([FIRST], [SOURCE], policy="repair", **options)


@pytest.mark.parametrize(
    ("deltas", "sources", "expected"),
    [([WRONG], [SOURCE], "Ask us."), ([FIRST], [" "], "Ask us."), ([FIRST], [SOURCE], FIRST)],
)
def test_the_fallback_stands_only_for_what_is_cut(client, deltas, sources, expected):
    items = client.stream(deltas, sources, policy="block", fallback="Ask us.")
    assert "".join(item.text for item in items) == expected


@given(st.sampled_from(["", "... ", "It is red. ", "It is old.  it is RED.\n"]), st.integers(1, 30))
def test_a_continuation_repeats_nothing_however_it_is_cut(repeat, size):
    seam, new = Seam("It is old. It is red.", " "), "It is older than the town. It is red."
    text = repeat + new
    joined = "".join(seam.feed(text[at : at + size]) for at in range(0, len(text), size))
    assert joined + seam.feed("", last=True) == " " + new
