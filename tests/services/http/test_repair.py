"""`repair` and `fallback` through the proxy, in each API."""

import json

import pytest

from tests.support.apis import BAD, GOOD, Chat, Messages, post
from tests.support.http import AFTER, DONE, HANG, PATIENCE, RIGHT, WRONG, answer_chunks, chunk

MENDED = "It opened in 1932."


@pytest.fixture
def replies(api, stream, upstream):
    def replies(*texts, call=None):
        for text in texts:
            own = call if text is texts[-1] else None
            pieces = [text[:9], text[9:]]
            upstream.streams(*api.events(pieces, own)) if stream else upstream.responds(api.whole(text, own))
            upstream.then()

    yield replies
    upstream.earlier.clear()


def guarded(api, url, stream, **options):
    return api.ask(url, stream, {"groundwire": {"policy": "repair", **options}})


def test_the_reply_is_seamless_and_lists_what_was_withheld(api, stream, url, upstream, replies):
    replies(RIGHT + WRONG + AFTER, RIGHT + MENDED, call=GOOD)
    text, calls, stop, result = guarded(api, url, stream)
    assert (text, calls, result["status"], result["spans"]) == (RIGHT + MENDED, [GOOD], "grounded", [])
    assert stop != api.stop
    assert [(own["at"], own["text"].strip()) for own in result["withheld"]] == [
        (len(RIGHT) - 1, WRONG.strip())
    ]
    assert text[result["citations"][-1]["start"] : result["citations"][-1]["end"]] == MENDED
    body = upstream.requests[-1][2]
    *_, shown, request = body.get("messages") or body["input"]
    assert (shown["role"], shown["content"], request["role"]) == ("assistant", RIGHT.strip(), "user")


def test_after_two_attempts_it_blocks_with_the_fallback(api, stream, url, upstream, replies):
    replies(RIGHT + WRONG, "Or 1958 it was.", "Say 1958 then.")
    text, _, stop, result = guarded(api, url, stream, fallback="Please call us.")
    assert (text, stop, result["status"]) == (RIGHT.strip() + "\n\nPlease call us.", api.stop, "blocked")
    assert (len(result["withheld"]), upstream.earlier) == (3, [])


def test_an_upstream_that_will_not_go_on_leaves_it_blocked(api, stream, url, upstream, replies):
    replies(RIGHT + WRONG)
    upstream.responds({"error": {"message": "slow down"}}, 429)
    text, _, stop, result = guarded(api, url, stream)
    assert (text, stop, result["status"]) == (RIGHT.strip(), api.stop, "blocked")


def test_a_continuations_call_is_checked_too(api, stream, url, replies):
    replies(RIGHT + WRONG, MENDED, call=BAD)
    _, calls, _, result = guarded(api, url, stream)
    assert (calls, result["status"]) == ([], "blocked")


@pytest.mark.parametrize(("sent", "shown"), [(WRONG, "Please call us."), (RIGHT, RIGHT)])
def test_block_sends_the_fallback_only_for_a_reply_that_stops_short(api, stream, url, replies, sent, shown):
    replies(sent)
    assert guarded(api, url, stream, policy="block", fallback="Please call us.")[0] == shown


def test_the_first_call_is_cancelled_and_the_reply_has_one_id_and_one_usage(url, upstream):
    upstream.streams(*answer_chunks(RIGHT, WRONG, AFTER)[:-1], HANG)
    upstream.then()
    usage = chunk(top={"usage": {"prompt_tokens": 5, "completion_tokens": 2, "total_tokens": 7}})
    upstream.streams(*(own | {"id": "chat-2"} for own in [*answer_chunks(MENDED), usage]), DONE)
    asked = {"stream": True, "stream_options": {"include_usage": True}, "groundwire": {"policy": "repair"}}
    lines = post(url, Chat(), **asked).text.splitlines()
    chunks = [json.loads(line[6:]) for line in lines if line.startswith("data: {")]
    assert {own["id"] for own in chunks} == {"chat-1"}
    assert [own["usage"]["total_tokens"] for own in chunks if own.get("usage")] == [7]
    assert upstream.cancelled.wait(PATIENCE)


def test_usage_is_summed(url, upstream):
    api = Messages()
    upstream.responds(api.whole(WRONG, None))
    upstream.then()
    upstream.responds(api.whole(MENDED, None))
    reply = post(url, api, groundwire={"policy": "repair"}).json()
    assert (reply["content"][0]["text"], reply["usage"]) == (MENDED, {"input_tokens": 2, "output_tokens": 4})


def test_repair_with_pass_through_is_refused_with_the_reason(api, url):
    reply = post(url, api, groundwire={"policy": "repair", "mode": "pass_through"})
    assert (reply.status_code, "would be seen" in reply.text) == (400, True)
