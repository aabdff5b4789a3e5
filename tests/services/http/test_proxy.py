import json
from itertools import chain, zip_longest
from threading import Event

import openai
import pytest

from benchmarks.rigs.broker import free_port
from groundwire.services.http.proxy import stream
from groundwire.services.settings import Secret
from groundwire.streaming.client import session
from groundwire.streaming.conversation import read_conversation
from groundwire.streaming.events import Delta
from tests.support.http import (
    AFTER,
    DONE,
    HANG,
    PATIENCE,
    RIGHT,
    SOURCE,
    WRONG,
    answer_chunks,
    chunk,
    eventually,
)

MESSAGES = [{"role": "system", "content": SOURCE}, {"role": "user", "content": "When did it open?"}]
USAGE = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}
CALL = {"id": "c1", "type": "function", "function": {"name": "look_up", "arguments": '{"year":1958}'}}


def ask(sdk, *, stream=True, messages=MESSAGES, n=openai.omit, **options):
    extra = {"groundwire": options} if options else None
    return sdk.chat.completions.create(model="m", messages=messages, stream=stream, n=n, extra_body=extra)


def client(url, key="caller-key", **options):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=PATIENCE, **options)


def read(chunks, index=0):
    """One choice's text, finish reasons and `groundwire` fields."""
    choices = [choice for each in chunks for choice in each.choices if choice.index == index]
    return (
        "".join(choice.delta.content or "" for choice in choices),
        [choice.finish_reason for choice in choices if choice.finish_reason],
        [choice.groundwire for choice in choices if hasattr(choice, "groundwire")],
    )


def until_error(chunks, match):
    seen = []
    with pytest.raises(openai.APIError, match=match) as raised:
        seen.extend(chunks)
    return seen, raised.value


def completion(*contents, **message):
    choices = [
        {
            "index": index,
            "message": {"role": "assistant", "content": content, **message},
            "logprobs": {"content": [{"token": content, "logprob": 0, "top_logprobs": []}]},
            "finish_reason": "stop",
        }
        for index, content in enumerate(contents)
    ]
    return {
        "id": "chat-1",
        "object": "chat.completion",
        "created": 1,
        "model": "m",
        "choices": choices,
        "usage": USAGE,
    }


def test_flagged_text_is_marked_and_goes_on(sdk, upstream):
    upstream.streams(*answer_chunks(*RIGHT, *WRONG, *AFTER), DONE)
    text, finishes, notes = read(list(ask(sdk)))
    assert (text, finishes) == (RIGHT + WRONG + AFTER, ["stop"])
    assert [note["type"] for note in notes] == ["verdict", "alert", "verdict", "verdict", "done"]
    (span,) = notes[-1]["spans"]
    assert (notes[-1]["status"], text[span["start"] : span["end"]]) == ("flagged", "1958")
    assert span["evidence"][0]["source"] == "messages[0]"


def test_a_sentence_is_released_while_the_upstream_is_still_writing(sdk, upstream):
    seen = Event()
    upstream.streams(
        chunk(RIGHT + "It is"), lambda: seen.wait(PATIENCE), chunk(" old.", finish_reason="stop")
    )
    chunks = ask(sdk)
    assert next(chunks).choices[0].delta.content.strip() == RIGHT.strip()
    seen.set()
    assert read(list(chunks))[1] == ["stop"]


@pytest.mark.parametrize("deltas", [("It opened in 19", "58. "), ("It is 3.", "5 km long. ")])
def test_blocking_releases_no_part_of_the_value_and_cancels_the_upstream(sdk, upstream, deltas):
    spelled = [
        chunk(text, logprobs={"content": [{"token": text}]}, top={"usage": USAGE})
        for text in (RIGHT, *deltas, AFTER)
    ]
    upstream.streams(*spelled, HANG)
    chunks = list(ask(sdk, policy="block"))
    text, finishes, notes = read(chunks)
    assert (text.strip(), finishes, notes[-1]["status"]) == (RIGHT.strip(), ["content_filter"], "blocked")
    assert {t.token for c in chunks if c.choices[0].logprobs for t in c.choices[0].logprobs.content} <= {
        RIGHT
    }
    assert chunks[-1].usage.total_tokens == 14
    assert upstream.cancelled.wait(PATIENCE)


def test_a_reader_who_leaves_cancels_the_upstream_and_the_stream(serve, silent, upstream):
    upstream.streams(chunk({"role": "assistant", "content": RIGHT}), HANG)
    with ask(client(serve(silent))) as chunks:
        assert next(chunks).choices[0].delta.role == "assistant"
        eventually(lambda: silent.sent)
    assert upstream.cancelled.wait(PATIENCE)
    eventually(lambda: getattr(silent.sent[-1], "aborted", False) and not silent.listeners)


def test_pass_through_sends_at_once_and_retracts(sdk, upstream):
    seen = Event()
    upstream.streams(
        chunk(RIGHT + "It opened in 1958"), lambda: seen.wait(PATIENCE), chunk(". " + AFTER), HANG
    )
    chunks = ask(sdk, mode="pass_through", policy="block")
    text = ""
    while "1958" not in text:
        text += read([next(chunks)])[0]
    seen.set()
    _, finishes, notes = read(list(chunks))
    assert (text[: notes[-1]["retract_from"]].strip(), finishes) == (RIGHT.strip(), ["content_filter"])


@pytest.mark.parametrize(
    "deltas",
    [
        ["\tTwo  spaces.\r", "\nA tab\there.  \r\n", " "],
        ["A bridge \ud83c", "\udf09 at Malmö. 橋です。", "次の文。"],
        [],
    ],
)
def test_released_text_is_the_input(sdk, upstream, deltas):
    upstream.streams(*answer_chunks(*deltas), DONE)
    text, finishes, notes = read(list(ask(sdk)))
    assert text == "".join(deltas).encode("utf-16", "surrogatepass").decode("utf-16")
    assert (finishes, notes[-1]["status"]) == (["stop"], "grounded")


@pytest.mark.parametrize(
    ("unit", "codec", "width"), [("chars", "utf-32-le", 4), ("utf16", "utf-16-le", 2), ("utf8", "utf-8", 1)]
)
def test_offsets_slice_to_the_span(sdk, upstream, unit, codec, width):
    upstream.streams(*answer_chunks("🌉 é 橋. ", WRONG), DONE)
    text, _, notes = read(list(ask(sdk, offsets=unit)))
    (span,) = notes[-1]["spans"]
    assert text.encode(codec)[width * span["start"] : width * span["end"]].decode(codec) == "1958"


def test_events_cut_at_any_byte_with_comments_and_several_data_lines(sdk, upstream):
    lines = (json.dumps(each, indent=0, ensure_ascii=False) for each in answer_chunks("Café 🌉. ", WRONG))
    raw = "".join(
        ": hello\r\n\r\ndata:" + each.replace("\n", "\r\ndata: ") + "\r\n\r\n" for each in lines
    ).encode()
    pause = lambda: Event().wait(0.0003)  # noqa: E731
    upstream.streams(*chain.from_iterable((bytes([byte]), pause) for byte in raw + DONE))
    text, finishes, notes = read(list(ask(sdk)))
    assert (text, finishes, notes[-1]["status"]) == ("Café 🌉. " + WRONG, ["stop"], "flagged")


@pytest.mark.parametrize("policy", ["flag", "block"])
@pytest.mark.parametrize("choices", [None, {"content": ""}])
def test_a_last_chunk_of_usage_stays_last(sdk, upstream, policy, choices):
    upstream.streams(*answer_chunks(RIGHT, WRONG), chunk(choices, top={"usage": USAGE}), DONE)
    assert list(ask(sdk, policy=policy))[-1].usage.total_tokens == 14


def test_usage_on_every_chunk_does_not_end_the_stream(sdk, upstream):
    sent = answer_chunks(*RIGHT.partition(" "), AFTER)
    upstream.streams(*(each | {"usage": USAGE | {"total_tokens": n}} for n, each in enumerate(sent)), DONE)
    chunks = list(ask(sdk))
    assert read(chunks)[0] == RIGHT + AFTER
    assert [each.usage.total_tokens for each in chunks if each.usage] == list(range(len(sent)))


@pytest.mark.parametrize("messages", [MESSAGES, MESSAGES[1:]], ids=["sources", "none"])
def test_a_supported_tool_call_and_reasoning_pass(sdk, upstream, messages):
    opening = CALL | {"index": 0, "function": {"name": "look_up", "arguments": '{"limit":19'}}
    upstream.streams(
        chunk({"role": "assistant", "reasoning": "Maybe 1958."}),
        chunk({"reasoning_content": "Or 1958."}),
        chunk({"tool_calls": [opening]}),
        chunk({"tool_calls": [{"index": 0, "function": {"arguments": "58}"}}]}),
        chunk({}, finish_reason="tool_calls"),
        DONE,
    )
    options = {"groundwire": {"policy": "block"}}
    with sdk.chat.completions.stream(model="m", messages=messages, extra_body=options) as helper:
        (choice,) = helper.get_final_completion().choices
    message = choice.message
    assert (message.role, message.reasoning, message.reasoning_content) == (
        "assistant",
        "Maybe 1958.",
        "Or 1958.",
    )
    assert (choice.finish_reason, message.tool_calls[0].function.arguments) == (
        "tool_calls",
        '{"limit":1958}',
    )


def test_think_tags_cut_across_chunks_pass_unscored(sdk, upstream):
    deltas = ["<th", "ink>Was it 1958?</thi", "nk>", RIGHT]
    upstream.streams(*answer_chunks(*deltas), DONE)
    text, _, notes = read(list(ask(sdk, policy="block")))
    assert (text, notes[-1]["status"]) == ("".join(deltas), "grounded")


def test_each_choice_is_guarded_alone(sdk, upstream):
    turns = zip_longest(answer_chunks(RIGHT, AFTER, index=1), answer_chunks(WRONG, AFTER, AFTER))
    upstream.streams(*filter(None, chain(*turns)), DONE)
    chunks = list(ask(sdk, n=2, policy="block"))
    assert read(chunks, 0)[:2] == ("", ["content_filter"])
    assert read(chunks, 1)[:2] == (RIGHT + AFTER, ["stop"])


def test_the_upstream_is_cancelled_only_when_no_choice_needs_it(sdk, upstream):
    blocked = Event()
    upstream.streams(
        chunk(WRONG + AFTER), lambda: blocked.wait(PATIENCE), *answer_chunks(RIGHT, index=1), HANG
    )
    chunks = ask(sdk, n=2, policy="block")
    while not next(chunks).choices[0].finish_reason:
        pass
    blocked.set()
    assert read(list(chunks), 1)[:2] == (RIGHT, ["stop"])
    assert upstream.cancelled.wait(PATIENCE)


@pytest.mark.parametrize(
    ("fail_open", "shown", "finish"), [(False, "", "content_filter"), (True, RIGHT, "stop")]
)
def test_unchecked_text_is_withheld_unless_the_caller_chooses(sdk, upstream, fail_open, shown, finish):
    upstream.streams(*answer_chunks(RIGHT), DONE)
    text, finishes, notes = read(list(ask(sdk, sources=["a" * 1_000_001], fail_open=fail_open)))
    assert (text, finishes, notes[-1]["status"], notes[-1]["reason"]) == (
        shown,
        [finish],
        "unverified",
        "sources_too_large",
    )
    upstream.responds(completion(RIGHT))
    (choice,) = ask(sdk, stream=False, sources=["a" * 1_000_001], fail_open=fail_open).choices
    assert (choice.message.content, choice.finish_reason, choice.groundwire["reason"]) == (
        shown,
        finish,
        "sources_too_large",
    )


def test_a_chat_with_no_evidence_is_checked_all_the_same(sdk, upstream):
    upstream.streams(*answer_chunks("Hello!"), DONE)
    chunks = sdk.chat.completions.create(model="m", messages=[{"role": "user", "content": "hi"}], stream=True)
    text, finishes, notes = read(list(chunks))
    assert (text, finishes, notes[-1]["status"]) == ("Hello!", ["stop"], "grounded")


def test_an_error_in_mid_stream_passes_intact_after_the_checked_text(sdk, upstream):
    fault = {"message": "out of memory", "type": "server_error", "code": 500}
    upstream.streams(chunk(RIGHT + "It opened"), {"error": fault})
    seen, error = until_error(ask(sdk), "out of memory")
    text, finishes, notes = read(seen)
    assert (text.strip(), finishes, notes[-1]["status"], error.body) == (
        RIGHT.strip(),
        [],
        "unverified",
        fault,
    )


@pytest.mark.parametrize(
    ("sent", "message"),
    [
        (chunk("It opened"), "cut short"),
        (b"", "before any choice"),
        ({"type": "content_block_delta", "delta": {"type": "text_delta", "text": WRONG}}, "format"),
        ({"choices": [{"index": 0, "text": WRONG}]}, "format"),
        (chunk({"content": [{"text": WRONG}]}), "format"),
        (b"data: It opened in 1958.\n\n", "format"),
    ],
)
def test_a_broken_or_unknown_stream_is_an_error_and_shows_nothing(sdk, upstream, sent, message):
    upstream.streams(sent)
    assert read(until_error(ask(sdk), message)[0])[:2] == ("", [])


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize("body", [{"content": [{"text": WRONG}]}, {"choices": [{"text": WRONG}]}])
def test_an_unknown_reply_is_an_error(sdk, upstream, stream, body):
    upstream.responds(body)
    with pytest.raises(openai.InternalServerError, match="format"):
        ask(sdk, stream=stream)


@pytest.mark.parametrize("stream", [True, False])
def test_an_upstream_refusal_passes_intact(sdk, upstream, stream):
    fault = {"message": "slow down", "code": "rate_limit_exceeded"}
    upstream.responds({"error": fault}, 429, {"retry-after": "7", "set-cookie": "a=b"})
    with pytest.raises(openai.RateLimitError) as raised:
        ask(sdk, stream=stream)
    headers = raised.value.response.headers
    assert (raised.value.body, headers["retry-after"], headers.get("set-cookie")) == (fault, "7", None)
    assert "cookie" not in upstream.requests[-1][1]


def test_a_reply_whose_think_block_never_closes_is_unverified(sdk, upstream):
    upstream.responds(completion("<think>" + WRONG))
    result = ask(sdk, stream=False).choices[0].groundwire
    assert (result["status"], result["reason"], result["release"]) == ("unverified", "aborted", 0)


def test_a_whole_reply_changes_only_where_it_is_blocked(sdk, upstream):
    call = CALL | {"function": {"name": "look_up", "arguments": '{"year":1932}'}}
    sent = completion("<think>1958?</think>" + RIGHT, RIGHT + WRONG, None, tool_calls=[call], reasoning="Hm.")
    upstream.responds(sent)
    reply = ask(sdk, stream=False, n=3, policy="block").to_dict()
    assert [c.pop("groundwire")["status"] for c in reply["choices"]] == ["grounded", "blocked", "grounded"]
    cut = sent["choices"][1]
    cut |= {"logprobs": None, "finish_reason": "content_filter"}
    del cut["message"]["tool_calls"]
    cut["message"]["content"] = reply["choices"][1]["message"]["content"]
    assert (reply, cut["message"]["content"].strip()) == (sent, RIGHT.strip())


def test_sources_come_from_the_field_or_else_from_system_and_tool_messages(serve, silent, upstream):
    sdk = client(serve(silent, verdict_seconds=0.01))
    upstream.responds(completion(RIGHT))
    messages = [
        *MESSAGES,
        {"role": "assistant", "content": "It opened in 1958.", "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "Opened: 1932"}]},
    ]
    from_messages = [("messages[0]", SOURCE), ("messages[3]", "Opened: 1932")]
    for options, expected in (({}, from_messages), ({"sources": [{"id": "d", "text": "x"}]}, [("d", "x")])):
        silent.sent.clear()
        with pytest.raises(openai.InternalServerError, match="no verdict"):
            ask(sdk, stream=False, messages=messages, **options)
        conversation = read_conversation(silent.sent[0].sources, messages=silent.sent[0].messages)
        assert [(source.id, source.text) for source in conversation.sources] == expected
        assert conversation.question == "When did it open?"
        path, _, body = upstream.requests[-1]
        assert (path, body) == ("/v1/chat/completions", {"model": "m", "messages": messages, "stream": False})


@pytest.mark.parametrize("options", [{"polcy": "block"}, {"upstream": "elsewhere"}, {"sources": [{"id": 1}]}])
def test_bad_options_are_refused_before_the_upstream_is_called(sdk, upstream, options):
    upstream.requests.clear()
    with pytest.raises(openai.BadRequestError, match=next(iter(options))):
        ask(sdk, **options)
    assert not upstream.requests


def test_when_verdicts_stop_the_stream_fails_closed(serve, silent, upstream):
    upstream.streams(chunk(RIGHT + AFTER), HANG)
    seen, _ = until_error(ask(client(serve(silent, verdict_seconds=0.05))), "no verdict")
    assert read(seen)[:2] == ("", [])
    assert upstream.cancelled.wait(PATIENCE)


def test_a_silent_model_is_kept_alive(serve, silent, upstream, monkeypatch):
    monkeypatch.setattr(stream, "_KEEP_ALIVE_SECONDS", 0.01)
    monkeypatch.setattr(session, "_KEEP_ALIVE_SECONDS", 0)
    upstream.streams(chunk({"role": "assistant"}), HANG)
    with ask(client(serve(silent))):
        eventually(lambda: len(silent.sent) > 3)
        assert silent.sent[1:4] == [Delta(silent.sent[0].stream, seq, "") for seq in (1, 2, 3)]


@pytest.mark.parametrize(
    ("settings", "key", "headers", "forwarded"),
    [
        ({}, "theirs", {}, "Bearer theirs"),
        ({"api_key": Secret("ours")}, "ours", {"api-key": "ours"}, None),
        ({"api_key": Secret("ours")}, "theirs", {"x-groundwire-key": "ours"}, "Bearer theirs"),
        ({"api_key": Secret("ours"), "upstream_api_key": Secret("set")}, "ours", {}, "Bearer set"),
    ],
)
def test_groundwires_key_never_goes_upstream(serve, upstream, settings, key, headers, forwarded):
    upstream.responds({"object": "list", "data": [{"id": "m"}]})
    assert client(serve(**settings), key, default_headers=headers).models.list().data[0].id == "m"
    sent = upstream.requests[-1][1]
    assert sent["authorization"] == forwarded
    assert "ours" not in str(sent)


def test_an_upstream_that_is_unset_or_redirects_or_is_down(serve, sdk, upstream):
    with pytest.raises(openai.NotFoundError, match="GROUNDWIRE_UPSTREAM"):
        ask(client(serve(upstream=None)))
    upstream.requests.clear()
    upstream.responds({}, 307, {"location": f"{upstream.url}/elsewhere"})
    with pytest.raises(openai.InternalServerError, match="redirects"):
        ask(sdk)
    assert len(upstream.requests) == 1
    with pytest.raises(openai.InternalServerError, match="ConnectError"):
        ask(client(serve(upstream=f"http://127.0.0.1:{free_port()}/v1")))
