"""The real SDKs, against a local server that plays back each provider's events."""

import asyncio
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import anthropic
import openai
import pytest

from groundwire import ProviderError
from groundwire.streaming.client.providers import ProviderReader

SOURCES = ["The bridge opened in 1932."]
DELTAS = ["It is a bridge. It op", "ened in 19", "58."]
ASK = {"model": "m", "messages": [{"role": "user", "content": "When?"}]}
USAGE = {"prompt_tokens": 1, "completion_tokens": 2, "total_tokens": 3}


def chat_chunk(delta, finish=None, index=0):
    choices = [] if delta is None else [{"index": index, "delta": delta, "finish_reason": finish}]
    return {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": choices,
        "usage": USAGE,
    }


CALL = {"index": 0, "id": "t", "type": "function", "function": {"name": "f", "arguments": '{"year": 1958}'}}
CHAT = [
    chat_chunk({"role": "assistant", "content": None}),
    chat_chunk({"reasoning": "Maybe 1958."}),
    *(chat_chunk({"content": text}) for text in DELTAS),
    chat_chunk({"tool_calls": [CALL]}),
    chat_chunk({}, "tool_calls"),
    chat_chunk(None),
]
RESPONSE = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": []}
PLACE = {"item_id": "i", "output_index": 0, "content_index": 0}
RESPONSES = [
    {"type": "response.created", "response": RESPONSE},
    {"type": "response.output_item.added", "output_index": 0, "item": {"type": "message", "content": []}},
    {"type": "response.content_part.added", **PLACE, "part": {"type": "output_text", "text": ""}},
    {"type": "response.reasoning_text.delta", **PLACE, "delta": "Maybe 1958."},
    *({"type": "response.output_text.delta", **PLACE, "delta": text, "logprobs": []} for text in DELTAS),
    {"type": "response.output_text.done", **PLACE, "text": "".join(DELTAS), "logprobs": []},
    {"type": "response.output_item.done", "output_index": 0, "item": {"type": "message", "content": []}},
    {"type": "response.completed", "response": RESPONSE},
]


def block(index, start, *deltas):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
    yield {"type": "content_block_stop", "index": index}


MESSAGE = {"id": "a", "role": "assistant", "content": [], "usage": {"input_tokens": 1, "output_tokens": 0}}
MESSAGES = [
    {"type": "message_start", "message": MESSAGE},
    *block(0, {"type": "thinking", "thinking": ""}, {"type": "thinking_delta", "thinking": "Maybe 1958."}),
    *block(1, {"type": "text", "text": ""}, *({"type": "text_delta", "text": text} for text in DELTAS)),
    *block(
        2,
        {"type": "tool_use", "id": "t", "name": "f", "input": {}},
        {"type": "input_json_delta", "partial_json": '{"year": 1958}'},
    ),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 2}},
    {"type": "message_stop"},
]


class Playback(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in self.server.events:
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Playback) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        server.options = {"base_url": f"http://127.0.0.1:{server.server_port}", "api_key": "none"}
        yield server
        server.shutdown()


APIS = {
    "chat": (CHAT, openai.OpenAI, openai.AsyncOpenAI, lambda sdk: sdk.chat.completions, ASK),
    "responses": (
        RESPONSES,
        openai.OpenAI,
        openai.AsyncOpenAI,
        lambda sdk: sdk.responses,
        {"model": "m", "input": "?"},
    ),
    "messages": (
        MESSAGES,
        anthropic.Anthropic,
        anthropic.AsyncAnthropic,
        lambda sdk: sdk.messages,
        {**ASK, "max_tokens": 9},
    ),
}


class Api:
    def __init__(self, server, events, sync, asynchronous, resource, request):
        self.events, self.request = events, request
        self.resource = lambda: resource(sync(**server.options))
        self.async_resource = lambda: resource(asynchronous(**server.options))

    def create(self):
        return self.resource().create(**self.request, stream=True)


@pytest.fixture(params=APIS)
def api(request, server):
    api = Api(server, *APIS[request.param])
    server.events = api.events
    return api


def assert_only_the_answer_was_scored(items):
    assert "".join(item.text for item in items) == "".join(DELTAS)
    assert [(span.start, span.text) for item in items for span in item.spans] == [(29, "1958")]
    assert items[-1].done.status == "flagged"


def test_text_is_scored_and_every_chunk_is_passed_on_intact(client, api):
    items = list(client.stream(api.create(), SOURCES))
    assert_only_the_answer_was_scored(items)
    assert [item.chunk.to_dict(warnings=False) for item in items if item.chunk] == api.events


def test_async_streams(client, api):
    async def guarded():
        stream = await api.async_resource().create(**api.request, stream=True)
        return [item async for item in client.astream(stream, SOURCES)], stream

    items, stream = asyncio.run(guarded())
    assert_only_the_answer_was_scored(items)
    assert stream.response.is_closed


def test_the_stream_helpers_echoes_are_not_scored_twice(client, api):
    with api.resource().stream(**api.request) as stream:
        assert_only_the_answer_was_scored(list(client.stream(stream, SOURCES)))


def test_parsed_json_is_read_like_sdk_objects(client, api):
    assert_only_the_answer_was_scored(list(client.stream(api.events, SOURCES)))


def test_no_chunk_carries_a_blocked_value_out(client, api):
    items = list(client.stream(api.create(), SOURCES, policy="block"))
    assert "".join(item.text for item in items) == "It is a bridge."
    assert "It op" not in repr([item.chunk for item in items])


def test_a_stream_cut_before_its_terminal_event_is_an_error(client, api, server):
    server.events = api.events[: -2 if api.events is CHAT else -1]
    items = []
    with pytest.raises(ProviderError, match="cut short"):
        items.extend(client.stream(api.create(), SOURCES))
    assert ("".join(item.text for item in items), items[-1].done.reason) == ("It is a bridge.", "aborted")


@pytest.mark.parametrize(
    ("chunk", "message"),
    [
        ({"type": "error", "code": "rate_limit", "message": "private"}, "rate_limit"),
        ({"type": "response.failed", "response": {"error": {"code": "server_error"}}}, "server_error"),
        ({"error": {"type": "overloaded_error", "message": "private"}}, "overloaded_error"),
        (chat_chunk({"content": "Hi"}, index=1), "several choices"),
        (chat_chunk({"content": [{"text": "private"}]}), "cannot find"),
        ({"choices": [{"index": 0, "text": "private"}]}, "cannot find"),
        ({"choices": [{"index": 0, "message": {"content": "private"}}]}, "cannot find"),
    ],
)
def test_faults_are_named_without_the_text(chunk, message):
    with pytest.raises(ProviderError, match=message) as raised:
        ProviderReader().read(chunk)
    assert "private" not in str(raised.value)
