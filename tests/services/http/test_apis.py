"""The three APIs through the real SDKs, the servers that differ, tool calls, and shadow mode."""

import json
from itertools import count

import anthropic
import httpx2
import openai
import pytest

from groundwire.services.settings import Secret
from groundwire.streaming.conversation import read_conversation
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

ASKED = "Refund $20 on order A-1001."
GOOD, BAD = {"order_id": "A-1001", "amount": 20, "note": "as agreed"}, {"order_id": "A-7777", "amount": 2000}


def named(events):
    return [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in events]


class Chat:
    path, stop = "/chat/completions", "content_filter"

    def whole(self, text, call):
        calls = [
            {"id": "c", "type": "function", "function": {"name": "refund", "arguments": json.dumps(call)}}
        ]
        message = {"role": "assistant", "content": text, "tool_calls": calls if call else None}
        return {"id": "r", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}

    def events(self, deltas, call):
        *opening, last = answer_chunks(*deltas)
        start = {"index": 0, "id": "c", "type": "function", "function": {"name": "refund", "arguments": ""}}
        pieces = [
            start,
            *({"index": 0, "function": {"arguments": own}} for own in json.dumps(call).partition(",")),
        ]
        return [*opening, *(chunk({"tool_calls": [piece]}) for piece in pieces if call), last, DONE]

    def body(self):
        return {
            "model": "m",
            "messages": [{"role": "system", "content": SOURCE}, {"role": "user", "content": ASKED}],
        }

    def ask(self, url, stream, options):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:
            if stream:
                with sdk.chat.completions.stream(**self.body(), extra_body=options) as helper:
                    result = [e.chunk for e in helper if e.type == "chunk"][-1].choices[0].groundwire
                    (choice,) = helper.current_completion_snapshot.choices
            else:
                (choice,) = sdk.chat.completions.create(**self.body(), extra_body=options).choices
                result = choice.groundwire
        calls = [json.loads(call.function.arguments) for call in choice.message.tool_calls or ()]
        return choice.message.content or "", calls, choice.finish_reason, result


class Responses:
    path, stop = "/responses", "content_filter"

    def whole(self, text, call):
        part = {"type": "output_text", "text": text, "annotations": []}
        output = [
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}
        ]
        output += [
            {"type": "function_call", "call_id": "c", "name": "refund", "arguments": json.dumps(call)}
        ] * bool(call)
        return {"id": "r", "object": "response", "status": "completed", "output": output, "output_text": text}

    def events(self, deltas, call):
        final, place = (
            self.whole("".join(deltas), call),
            {"item_id": "m", "output_index": 0, "content_index": 0},
        )
        message, *calls = final["output"]
        events = [
            ("created", {"response": final | {"output": [], "output_text": "", "status": "in_progress"}}),
            ("output_item.added", {"output_index": 0, "item": message | {"content": []}}),
            ("content_part.added", place | {"part": message["content"][0] | {"text": ""}}),
            *(
                ("output_text.delta", place | {"delta": delta, "logprobs": [{"token": delta}]})
                for delta in deltas
            ),
            ("output_text.done", place | {"text": "".join(deltas), "logprobs": []}),
            ("content_part.done", place | {"part": message["content"][0]}),
            ("output_item.done", {"output_index": 0, "item": message}),
        ]
        for item in calls:
            events.append(("output_item.added", {"output_index": 1, "item": item | {"arguments": ""}}))
            events.append(
                (
                    "function_call_arguments.delta",
                    {"output_index": 1, "item_id": "c", "delta": item["arguments"]},
                )
            )
            events.append(("output_item.done", {"output_index": 1, "item": item}))
        events.append(("completed", {"response": final}))
        return named(
            {"type": f"response.{kind}", "sequence_number": n, **own}
            for n, (kind, own) in zip(count(), events, strict=False)
        )

    def body(self):
        return {"model": "m", "instructions": SOURCE, "input": ASKED}

    def ask(self, url, stream, options):
        with openai.OpenAI(base_url=f"{url}/v1", api_key="k", max_retries=0) as sdk:
            if stream:
                with sdk.responses.stream(**self.body(), extra_body=options) as helper:
                    events = list(helper)
                assert [event.sequence_number for event in events] == list(range(len(events)))
                response = events[-1].response
                assert response.output_text == "".join(
                    e.delta for e in events if e.type.endswith("text.delta")
                )
            else:
                response = sdk.responses.create(**self.body(), extra_body=options)
        calls = [json.loads(item.arguments) for item in response.output if item.type == "function_call"]
        stop = response.incomplete_details and response.incomplete_details.reason
        return response.output_text, calls, stop, response.groundwire


class Messages:
    path, stop = "/messages", "refusal"

    def whole(self, text, call):
        content = [
            {"type": "text", "text": text},
            *[{"type": "tool_use", "id": "c", "name": "refund", "input": call}] * bool(call),
        ]
        usage = {"input_tokens": 1, "output_tokens": 2}
        return {
            "id": "r",
            "type": "message",
            "role": "assistant",
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        }

    def events(self, deltas, call):
        final = self.whole("", call)
        events = [{"type": "message_start", "message": final | {"content": [], "stop_reason": None}}]
        # A block for each delta, as with citations.
        blocks = [(final["content"][0], {"type": "text_delta", "text": delta}) for delta in deltas]
        blocks += [
            (own | {"input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(call)})
            for own in final["content"][1:]
        ]
        for index, (block, delta) in enumerate(blocks):
            events.append({"type": "content_block_start", "index": index, "content_block": block})
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
            events.append({"type": "content_block_stop", "index": index})
        ending = {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": {"output_tokens": 2},
        }
        return named([*events, ending, {"type": "message_stop"}])

    def body(self):
        return {
            "model": "m",
            "max_tokens": 9,
            "system": SOURCE,
            "messages": [{"role": "user", "content": ASKED}],
        }

    def ask(self, url, stream, options):
        with anthropic.Anthropic(base_url=url, api_key="k", max_retries=0) as sdk:
            if stream:
                with sdk.messages.stream(**self.body(), extra_body=options) as helper:
                    result = next(event for event in helper if event.type == "message_delta").groundwire
                    message = helper.get_final_message()
            else:
                message = sdk.messages.create(**self.body(), extra_body=options)
                result = message.groundwire
        text = "".join(block.text for block in message.content if block.type == "text")
        return (
            text,
            [block.input for block in message.content if block.type == "tool_use"],
            message.stop_reason,
            result,
        )


@pytest.fixture(params=[Chat(), Responses(), Messages()], ids=lambda api: type(api).__name__)
def api(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
def ask(api, stream, url, upstream):
    def ask(deltas, call=None, **options):
        upstream.streams(*api.events(deltas, call)) if stream else upstream.responds(
            api.whole("".join(deltas), call)
        )
        return api.ask(url, stream, {"groundwire": options})

    return ask


def post(url, api, **body):
    return httpx2.post(f"{url}/v1{api.path}", json=api.body() | body, timeout=PATIENCE, trust_env=False)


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
        sources, said, _ = read_conversation([], messages=silent.sent[0].messages)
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
