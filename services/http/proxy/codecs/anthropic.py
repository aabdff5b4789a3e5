"""Anthropic Messages."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from msgspec import Struct

from groundwire.services.http.bodies import validate
from groundwire.services.http.proxy.codecs.codec import (
    Asked,
    Call,
    Codec,
    Json,
    Piece,
    as_json_text,
    parse_reply,
    share_out,
    unknown_format,
)
from groundwire.streaming.messages import Function, Message, ToolCall

_STOP = ("stop_reason", "stop_sequence")
_EMPTY_TEXT = {"type": "text", "text": ""}
_REASONING = ("thinking", "redacted_thinking")
_HOSTED_TOOLS = ("web_search", "web_fetch", "code_execution", "mcp_toolset")  # the upstream runs these


class _Turn(Struct, frozen=True):
    role: str
    content: str | list[Json]


class _Request(Struct, frozen=True):
    messages: list[_Turn]
    system: str | list[Json] | None = None
    tools: list[Json] | None = None


class AnthropicCodec(Codec):
    path = "/messages"
    guardrail_stop: ClassVar[Json] = {"stop_reason": "refusal", "stop_sequence": None}

    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        self._open_block: Json | None = None  # the event that began it
        self._blocks_sent = 0
        self._usage: Json = {"output_tokens": 0}

    @staticmethod
    def read_request(body: Json) -> Asked:
        request = validate(body, _Request)
        tools = request.tools or []
        blocks = [block for turn in request.messages for block in _blocks(turn.content)]
        is_whole = (
            not any(str(tool.get("type")).startswith(_HOSTED_TOOLS) for tool in tools)
            and not body.get("mcp_servers")
            and all(_text([block]) for block in blocks if block.get("type") == "document")
        )
        messages = [Message("system", _text(request.system))] if request.system else []
        messages += [message for turn in request.messages for message in _messages(turn)]
        schemas = {tool.get("name", ""): tool.get("input_schema") or {} for tool in tools}
        return Asked(messages, schemas, is_whole=is_whole)

    def read_whole(self, answer: Json) -> str:
        for index, block in enumerate(answer["content"]):
            self._note(index, block)
        self.stop = {name: answer.get(name) for name in _STOP}
        return "".join(block["text"] for block in answer["content"] if block["type"] == "text")

    def rewrite(self, answer: Json, shown: str, calls: Sequence[Call], stop: Json) -> Json:
        blocks = [block for block in answer["content"] if block["type"] != "tool_use"]
        blocks += [_EMPTY_TEXT] * all(block["type"] != "text" for block in blocks)
        content, texts = (
            [],
            iter(share_out(shown, [block["text"] for block in blocks if block["type"] == "text"])),
        )
        for block in blocks:
            if block["type"] != "text":
                content.append(block)
            elif kept := next(texts):
                content.append(block if kept == block["text"] else {"type": "text", "text": kept})
        content += [call.fields | {"input": parse_reply(call.arguments or "{}")} for call in calls]
        return answer | stop | {"content": content}

    @staticmethod
    def route(event: Json) -> list[tuple[int, Json]]:
        is_known = event["type"].startswith(("message_", "content_block_", "ping"))
        if not is_known or _text((event.get("message") or {}).get("content") or []):
            raise unknown_format()
        return [(0, event)]

    @staticmethod
    def failure(event: Json) -> Json | None:
        return event if event.get("type") == "error" or event.get("error") else None

    def prepare(self, event: Json) -> list[Json]:
        block = event.get("content_block") or {}
        if block.get("type") == "text" and block.get("text"):
            return [
                event | {"content_block": block | {"text": ""}},
                self.text_event(event, block["text"], None),
            ]
        return [event]

    def read(self, event: Json) -> Piece:
        kind, index, delta = event["type"], event.get("index"), event.get("delta") or {}
        if kind == "content_block_start":
            self._note(index, event["content_block"])
        elif delta.get("type") == "input_json_delta" and index in self.calls:
            self.calls[index].arguments += delta["partial_json"]
        elif kind == "message_delta":
            self.stop = {name: delta.get(name) for name in _STOP}
        self._usage = event.get("usage") or self._usage
        return Piece(index, index in self.calls, kind in ("message_delta", "message_stop"))

    def text_event(self, event: Json, text: str, note: object) -> Json:
        sent = {
            "type": "content_block_delta",
            "index": event["index"],
            "delta": {"type": "text_delta", "text": text},
        }
        return sent | ({"groundwire": note} if note else {})

    def rest(self, event: Json) -> Json | None:
        return None if (event.get("delta") or {}).get("type") == "text_delta" else event

    def sending(self, event: Json) -> Json:
        if event["type"] == "content_block_start":
            self._open_block, self._blocks_sent = event, event["index"] + 1
        elif event["type"] == "content_block_stop":
            self._open_block = None
        return event

    def closing(self, last: Sequence[Json], result: Json) -> list[Json]:
        return [last[0] | {"groundwire": result}, *last[1:]]

    def say(self, text: str, note: object) -> Iterator[Json]:
        if not (self._open_block and self._open_block["content_block"]["type"] == "text"):
            yield from self._begin_block(_EMPTY_TEXT)
        yield self.text_event({"index": self._blocks_sent - 1}, text, note)

    def finish(self, calls: Sequence[Call], stop: Json, usage: Json | None, result: Json) -> Iterator[Json]:
        for call in calls:
            yield from self._begin_block(call.fields | {"input": {}})
            delta = {"type": "input_json_delta", "partial_json": call.arguments}
            yield {"type": "content_block_delta", "index": self._blocks_sent - 1, "delta": delta}
        yield from self._end_block()
        yield {
            "type": "message_delta",
            "delta": stop,
            "usage": self._usage | (usage or {}),
            "groundwire": result,
        }
        yield {"type": "message_stop"}

    def _begin_block(self, block: Json) -> Iterator[Json]:
        yield from self._end_block()
        yield {"type": "content_block_start", "index": self._blocks_sent, "content_block": block}

    def _end_block(self) -> Iterator[Json]:
        if self._open_block:
            yield {"type": "content_block_stop", "index": self._open_block["index"]}

    def _note(self, index: object, block: Json) -> None:
        if block["type"] == "tool_use":
            self.calls[index] = Call(block["name"], as_json_text(block.get("input")), block)
        elif block["type"] != "text":
            self.unchecked.add("reasoning" if block["type"] in _REASONING else block["type"])


def _blocks(content: str | list[Json] | None) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _text(content: str | list[Json] | None) -> str:
    """Of text blocks, and of the documents and search results that hold text."""
    texts = []
    for block in _blocks(content):
        source = block.get("source") if block.get("type") == "document" else None
        if source:
            texts.append(source["data"] if source.get("type") == "text" else _text(source.get("content")))
        else:
            texts.append(
                _text(block["content"]) if block.get("type") == "search_result" else block.get("text")
            )
    return "\n".join(filter(None, texts))


def _messages(turn: _Turn) -> Iterator[Message]:
    """A user's turn carries tools' results and documents, which are evidence. Each becomes a message."""
    blocks = _blocks(turn.content)
    for block in blocks:
        if block.get("type") == "tool_result":
            failed = "error: " * bool(block.get("is_error"))
            yield Message("tool", failed + _text(block.get("content")), tool_call_id=block.get("tool_use_id"))
        elif block.get("type") in ("document", "search_result"):
            yield Message("system", _text([block]))
    calls = tuple(
        ToolCall(block.get("id"), Function(block.get("name"), as_json_text(block.get("input"))))
        for block in blocks
        if block.get("type") == "tool_use"
    )
    if (said := _text([block for block in blocks if block.get("type") == "text"])) or calls:
        yield Message(turn.role, said, tool_calls=calls or None)
