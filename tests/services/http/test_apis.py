"""The three APIs through the real SDKs, the servers that differ, tool calls, and shadow mode."""

import json

import anthropic
import httpx2
import openai
import pytest

from groundwire.services.settings import Secret
from groundwire.streaming.conversation import read_conversation
from tests.support.apis import BAD, GOOD, Chat, Messages, Responses, post
from tests.support.http import (
    AFTER,
    DONE,
    HANG,
    PATIENCE,
    RIGHT,
    SOURCE,
    WRONG,
    chunk,
    eventually,
)


@pytest.fixture
def ask(api, stream, url, upstream):
    def ask(deltas, call=None, **options):
        upstream.streams(*api.events(deltas, call)) if stream else upstream.responds(
            api.whole("".join(deltas), call)
        )
        return api.ask(url, stream, {"groundwire": options})

    return ask


@pytest.mark.parametrize("mode", ["hold_back", "pass_through"])
def test_a_flagged_answer_comes_whole_with_its_result(ask, api, upstream, mode):
    text, _, stop, result = ask([RIGHT[:7], RIGHT[7:] + WRONG[:15], WRONG[15:] + "🌉"], mode=mode)
    assert (text, result["status"], result["spans"][0]["text"]) == (RIGHT + WRONG + "🌉", "flagged", "1958")
    assert stop != api.stop
    path, _, body = upstream.requests[-1]
    assert (path, "groundwire" in body) == (f"/v1{api.path}", False)


def test_a_blocked_answer_stops_before_the_sentence(ask, api):
    text, calls, stop, result = ask([RIGHT + WRONG[:15], WRONG[15:], AFTER], GOOD, policy="block")
    assert (text, calls, stop, result["status"]) == (RIGHT.strip(), [], api.stop, "blocked")


def test_nothing_on_the_wire_holds_withheld_text(api, stream, url, upstream):
    deltas = [RIGHT + WRONG[:15], WRONG[15:], AFTER]
    upstream.streams(*api.events(deltas, None)) if stream else upstream.responds(
        api.whole("".join(deltas), None)
    )
    wire = post(url, api, stream=stream, groundwire={"policy": "block"}).text
    assert RIGHT.strip() in wire
    assert "opened in 19" not in wire.replace(SOURCE[:26], "") and "steel" not in wire


@pytest.mark.parametrize("text", ["\n\n", RIGHT])
def test_a_supported_call_arrives_and_its_free_text_is_named(ask, text):
    shown, calls, _, result = ask([text], GOOD, policy="block")
    assert (shown, calls, result["status"]) == (text, [GOOD], "grounded")
    assert (result["tool_calls"], result["unchecked"]) == ([], ["tool_calls[0].note"])


@pytest.mark.parametrize(("policy", "sent", "status"), [("flag", [BAD], "flagged"), ("block", [], "blocked")])
def test_an_unsupported_call_is_listed_and_block_withholds_it(ask, policy, sent, status):
    text, calls, _, result = ask([RIGHT], BAD, policy=policy)
    assert (text, calls, result["status"]) == (RIGHT, sent, status)
    assert result["tool_calls"] == [
        {"index": 0, "path": path, "text": str(value), "label": "unsupported"} for path, value in BAD.items()
    ]


def test_an_error_in_mid_stream_reaches_the_sdk(api, url, upstream):
    upstream.streams(*api.events([RIGHT, "It opened"], None)[:3])
    with pytest.raises((openai.APIError, anthropic.APIError), match="cut short"):
        api.ask(url, True, {})


def test_a_snapshot_with_text_that_was_never_streamed_does_not_pass(url, upstream):
    upstream.streams(*Responses().events([RIGHT], None)[:-1], Responses().events([RIGHT + WRONG], None)[-1])
    wire = post(url, Responses(), stream=True).text
    assert "bad_upstream_response" in wire and "1958" not in wire


def test_state_that_the_proxy_cannot_see_ends_unverified_unless_sources_are_given(url, upstream):
    upstream.responds(Responses().whole(RIGHT, None))
    unseen, given = (
        post(url, Responses(), previous_response_id="r0", groundwire=own).json()["groundwire"]
        for own in ({}, {"sources": [SOURCE]})
    )
    assert (unseen["status"], unseen["reason"], given["status"]) == ("unverified", "unseen_state", "grounded")


def test_tool_results_and_documents_are_evidence_in_each_api(serve, silent, upstream):
    url = serve(silent, verdict_seconds=0.01)
    result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "failed"}]}
    document = {"type": "document", "source": {"type": "text", "data": "Terms."}}
    turns = [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "c", "name": "refund", "input": {"n": 2}}],
        },
        {"role": "user", "content": [result, document, {"type": "text", "text": "And?"}]},
    ]
    items = [
        {"type": "function_call", "call_id": "c", "name": "refund", "arguments": '{"n":2}'},
        {"type": "function_call_output", "call_id": "c", "output": "failed"},
        {"role": "developer", "content": [{"type": "input_text", "text": "Terms."}]},
        {"role": "user", "content": "And?"},
    ]
    for api, body in ((Messages(), {"messages": turns}), (Responses(), {"input": items})):
        silent.sent.clear()
        upstream.responds(api.whole(RIGHT, None))
        post(url, api, **body)
        sources, said, *_ = read_conversation([], messages=silent.sent[0].messages)
        assert [(own.call, own.text) for own in sources] == [
            ("", SOURCE),
            ('refund {"n":2}', "failed"),
            ("", "Terms."),
        ]
        assert said == ((True, "And?"),)


THINKING = {"type": "thinking", "thinking": [{"type": "text", "text": "Or 1958?"}]}


@pytest.mark.parametrize(
    ("sent", "options", "reasoning"),
    [
        (
            [
                chunk({"content": [THINKING]}),
                chunk({"content": [{"type": "text", "text": RIGHT + WRONG + AFTER}]}),
            ],
            {},
            "",
        ),
        ([chunk(own, text=own) for own in (RIGHT + WRONG[:9], WRONG[9:], AFTER)], {}, ""),
        ([chunk(own, message={"content": RIGHT + WRONG + AFTER}) for own in (RIGHT, WRONG, AFTER)], {}, ""),
        (
            [chunk("Hm, 1958?</th"), chunk("ink>" + RIGHT + WRONG + AFTER)],
            {"reasoning_first": True},
            "Hm, 1958?</think>",
        ),
        ([chunk("[THINK]1958?[/THINK]" + RIGHT + WRONG + AFTER)], {}, "[THINK]1958?[/THINK]"),
        ([chunk("<thought>1958?</thought>" + RIGHT + WRONG + AFTER)], {}, "<thought>1958?</thought>"),
        ([chunk({"images": ["A" * 3_000_000]}), chunk(RIGHT + WRONG + AFTER)], {}, ""),
    ],
    ids=["parts", "text again", "running message", "no opening tag", "THINK", "thought", "large event"],
)
def test_compatible_servers_that_differ(url, upstream, sent, options, reasoning):
    upstream.streams(*sent, chunk({}, finish_reason="stop"), DONE)
    wire = post(url, Chat(), stream=True, groundwire={"policy": "block", **options}).text
    choices = [json.loads(line[6:])["choices"][0] for line in wire.splitlines() if line.startswith("data: {")]
    contents = [choice["delta"].get("content") for choice in choices]
    assert "".join(own for own in contents if isinstance(own, str)) == reasoning + RIGHT.strip()
    assert ([THINKING] in contents) == (sent[0] == chunk({"content": [THINKING]}))
    assert (choices[-1]["groundwire"]["status"], "steel" in wire) == ("blocked", False)


def test_a_safety_block_with_no_message_is_passed_on(url, upstream):
    upstream.responds({"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]})
    assert post(url, Chat()).json()["choices"][0]["finish_reason"] == "content_filter: PROHIBITED_CONTENT"


def test_the_configured_key_goes_where_each_upstream_wants_it(serve, upstream):
    upstream.responds({})
    azure = serve(upstream=f"{upstream.url}?api-version=1", upstream_api_key=Secret("set"))
    post(azure, Chat())
    path, headers, _ = upstream.requests[-1]
    assert (path, headers["api-key"], headers["authorization"]) == (
        "/v1/chat/completions?api-version=1",
        "set",
        None,
    )
    url = serve(api_key=Secret("ours"), upstream_api_key=Secret("set"))
    upstream.responds({"input_tokens": 7})
    with anthropic.Anthropic(base_url=url, api_key="ours") as sdk:
        assert sdk.messages.count_tokens(model="m", messages=[]).input_tokens == 7
    headers = upstream.requests[-1][1]
    assert (headers["x-api-key"], bool(headers["anthropic-version"]), "ours" in str(headers)) == (
        "set",
        True,
        False,
    )


def test_routes_without_text_pass_and_unguarded_ones_are_refused_by_name(sdk, upstream):
    upstream.responds({"data": [{"embedding": [0.5]}]})
    assert sdk.embeddings.create(model="m", input="x", encoding_format="float").data[0].embedding == [0.5]
    upstream.requests.clear()
    with pytest.raises(openai.NotFoundError, match="POST /v1/completions"):
        sdk.completions.create(model="m", prompt="x")
    with pytest.raises(openai.NotFoundError, match="GET /v1/responses/r"):
        sdk.responses.retrieve("r")
    assert not upstream.requests


def test_shadow_mode_changes_nothing_and_still_judges(api, stream, serve, upstream):
    url, deltas = serve(proxy_shadow=True, proxy_policy="block"), [RIGHT, WRONG, AFTER]
    upstream.streams(*api.events(deltas, BAD)) if stream else upstream.responds(
        api.whole("".join(deltas), BAD)
    )
    direct = post(upstream.url.removesuffix("/v1"), api, stream=stream).content
    assert post(url, api, stream=stream).content == direct
    eventually(
        lambda: (
            [row["status"] for row in httpx2.get(f"{url}/v1/recent", trust_env=False).json()] == ["flagged"]
        )
    )


def test_shadow_mode_waits_for_no_verdict_and_lets_go_of_the_upstream(serve, silent, upstream):
    upstream.streams(chunk(WRONG + AFTER), HANG)
    url = f"{serve(silent, proxy_shadow=True)}/v1/chat/completions"
    with httpx2.stream("POST", url, json=Chat().body() | {"stream": True}, trust_env=False) as reply:
        assert WRONG in next(reply.iter_lines())
    assert upstream.cancelled.wait(PATIENCE)
