"""OpenAI Responses."""

from collections.abc import Iterator, Sequence
from typing import ClassVar
from uuid import uuid4

from msgspec import Struct

from groundwire.services.http.bodies import validate
from groundwire.services.http.proxy.codecs.codec import (
    Asked,
    Call,
    Codec,
    Json,
    Piece,
    as_json_text,
    share_out,
    unknown_format,
)
from groundwire.streaming.messages import Function, Message, ToolCall

_STORED = ("previous_response_id", "conversation", "prompt")
_OWN_TOOLS = ("function", "custom")  # the upstream runs the others, and keeps their results
_CALLS = ("function_call", "custom_tool_call")
_ENDS = ("response.completed", "response.incomplete")
_DELTA = "response.output_text.delta"
_PLACE = ("item_id", "output_index", "content_index")
_STOP = ("status", "incomplete_details")


class _Request(Struct, frozen=True):
    input: str | list[Json] = ""
    instructions: str | None = None
    tools: list[Json] | None = None


class ResponsesCodec(Codec):
    path = "/responses"
    guardrail_stop: ClassVar[Json] = {
        "status": "incomplete",
        "incomplete_details": {"reason": "content_filter"},
    }

    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        self._streamed = self._open_text = ""
        self._response: Json = {}
        self._sequence = 0
        # What the caller has been sent: closed items, and the open item with its closed parts.
        self._items: list[Json] = []
        self._open_item: Json | None = None
        self._open_place: Json | None = None

    @staticmethod
    def read_request(body: Json) -> Asked:
        request = validate(body, _Request)
        items: list[Json] = (
            [{"role": "user", "content": request.input}] if isinstance(request.input, str) else request.input
        )
        tools = request.tools or []
        parts = (part for item in items if isinstance(item.get("content"), list) for part in item["content"])
        is_whole = (
            not any(body.get(name) for name in _STORED)
            and all(tool.get("type") in _OWN_TOOLS for tool in tools)
            and all(
                item.get("type") != "item_reference" and ("role" in item or "type" in item) for item in items
            )
            and all(part.get("type") != "input_file" for part in parts)
        )
        messages = [Message("system", request.instructions)] if request.instructions else []
        schemas = {tool.get("name", ""): tool.get("parameters") or {} for tool in tools}
        return Asked([*messages, *map(_message, items)], schemas, is_whole=is_whole)

    @staticmethod
    def with_turns(body: Json, turns: Sequence[Json]) -> Json:
        given = body.get("input") or []
        return body | {
            "input": [*([{"role": "user", "content": given}] if isinstance(given, str) else given), *turns]
        }

    def read_whole(self, answer: Json) -> str:
        self.stop = {name: answer.get(name) for name in _STOP}
        for index, item in enumerate(answer["output"]):
            self._note(index, item)
        text = "".join(_texts(answer["output"]))
        if answer.get("output_text") and not text:
            raise unknown_format()
        return text

    def rewrite(self, answer: Json, shown: str, calls: Sequence[Call], stop: Json) -> Json:
        items = [item for item in answer["output"] if item["type"] not in _CALLS]
        if shown and not list(_texts(items)):
            items.append(_new_message() | {"content": [_part("")]})
        texts = iter(share_out(shown, list(_texts(items))))
        output = [
            item | {"status": stop["status"], "content": [_part(next(texts)) for _ in _texts([item])]}
            if item["type"] == "message"
            else item
            for item in items
        ]
        return _without_text(answer) | stop | {"output": [*output, *(call.fields for call in calls)]}

    @staticmethod
    def route(event: Json) -> list[tuple[int, Json]]:
        if not event["type"].startswith("response.") and event["type"] != "keepalive":
            raise unknown_format()
        return [(0, event)]

    @staticmethod
    def failure(event: Json) -> Json | None:
        if event.get("type") == "response.failed":
            return event | {"response": _without_text(event["response"])}
        return event if event.get("type") == "error" or event.get("error") else None

    def read(self, event: Json) -> Piece:
        kind, index = event["type"], event.get("output_index")
        if kind == _DELTA:
            self._streamed += event["delta"]
            return Piece(place=(index, event.get("content_index")))
        items = {index: event["item"]} if event.get("item") else {}
        if response := event.get("response"):
            self._response, items = _without_text(response), dict(enumerate(response.get("output") or ()))
            self.stop = {name: response.get(name) for name in _STOP}
        # A snapshot is sent after the text before it is released, so it must hold no other.
        snapshots = [
            *_texts(list(items.values())),
            *_texts([{"type": "message", "content": [event.get("part") or {}]}]),
        ]
        snapshots += [event["text"]] if kind == "response.output_text.done" else []
        snapshots += [(response or {}).get("output_text") or ""]
        if any(text.strip() not in self._streamed for text in snapshots):
            raise unknown_format()
        for place, item in items.items():
            self._note(place, item)
        if kind == "response.function_call_arguments.delta":
            self.calls.setdefault(index, Call()).arguments += event["delta"]
        return Piece(has_call=index in self.calls, is_last=kind in _ENDS)

    def text_event(self, event: Json, text: str, note: object) -> Json:
        place = {name: event[name] for name in _PLACE if name in event}
        return {"type": _DELTA, **place, "delta": text, "logprobs": []} | (
            {"groundwire": note} if note else {}
        )

    def rest(self, event: Json) -> Json | None:
        if event["type"] != _DELTA:
            return event
        return event | {"delta": ""} if event.get("logprobs") else None

    def sending(self, event: Json) -> Json:
        kind, place = event["type"], {name: event[name] for name in _PLACE if name in event}
        if kind == "response.output_item.added":
            self._open_item = event
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
            self._open_item = self._open_place = None
        elif kind == _DELTA or (
            kind == "response.content_part.added" and event["part"]["type"] == "output_text"
        ):
            self._open_place, self._open_text = (
                place,
                self._open_text * (place == self._open_place) + event.get("delta", ""),
            )
        elif kind == "response.content_part.done" and self._open_item:
            item = self._open_item["item"]
            self._open_item |= {"item": item | {"content": [*(item.get("content") or ()), event["part"]]}}
            self._open_place = None
        self._sequence += 1
        return event | {"sequence_number": self._sequence - 1}

    def closing(self, last: Sequence[Json], result: Json) -> list[Json]:
        return [last[0] | {"response": last[0]["response"] | {"groundwire": result}, "groundwire": result}]

    def say(self, text: str, note: object) -> Iterator[Json]:
        if not self._open_place:
            yield from self._end_item("completed")
            item, index = _new_message(), len(self._items)
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            yield {"type": "response.content_part.added", **place, "part": _part("")}
        yield self.text_event(self._open_place or {}, text, note)

    def finish(self, calls: Sequence[Call], stop: Json, usage: Json | None, result: Json) -> Iterator[Json]:
        status = "incomplete" if stop["status"] == "incomplete" else "completed"
        yield from self._end_item(status)
        for call in calls:
            place: Json = {"output_index": len(self._items)}
            has_arguments = "arguments" in call.fields
            opening = call.fields | ({"arguments": ""} if has_arguments else {})
            yield {"type": "response.output_item.added", **place, "item": opening}
            if has_arguments:
                own = place | {"item_id": call.fields.get("id")}
                yield {"type": "response.function_call_arguments.delta", **own, "delta": call.arguments}
                yield {
                    "type": "response.function_call_arguments.done",
                    **own,
                    "name": call.name,
                    "arguments": call.arguments,
                }
            yield {"type": "response.output_item.done", **place, "item": call.fields}
        response = self._response | stop | {"output": self._items, "groundwire": result}
        response |= {"usage": usage} if usage else {}
        yield {"type": f"response.{status}", "response": response, "groundwire": result}

    def _end_item(self, status: str) -> Iterator[Json]:
        if place := self._open_place:
            yield {"type": "response.output_text.done", **place, "text": self._open_text, "logprobs": []}
            yield {"type": "response.content_part.done", **place, "part": _part(self._open_text)}
        if opened := self._open_item:
            item = opened["item"] | {"status": status, "content": opened["item"].get("content") or []}
            yield opened | {"type": "response.output_item.done", "item": item}

    def _note(self, index: object, item: Json) -> None:
        if item["type"] in _CALLS:
            self.calls[index] = Call(
                item.get("name") or "", as_json_text(item.get("arguments") or item.get("input")), item
            )
        elif item["type"] != "message":
            self.unchecked.add(item["type"])
        else:
            self.unchecked |= {
                part["type"] for part in item.get("content") or () if part["type"] != "output_text"
            }


def _message(item: Json) -> Message:
    """Other items, such as reasoning, become empty messages, so that the rest keep their numbers."""
    kind = item.get("type") or "message"
    if kind in _CALLS:
        function = Function(item.get("name"), as_json_text(item.get("arguments") or item.get("input")))
        return Message("assistant", tool_calls=(ToolCall(item.get("call_id"), function),))
    if kind.endswith("_call_output"):
        output = item.get("output")
        content = output if isinstance(output, list) else as_json_text(output)
        return validate({"role": "tool", "content": content, "tool_call_id": item.get("call_id")}, Message)
    return validate(item, Message) if "role" in item else Message("assistant")


def _texts(items: Sequence[Json]) -> Iterator[str]:
    parts = (part for item in items if item["type"] == "message" for part in item.get("content") or ())
    return (part["text"] for part in parts if part.get("type") == "output_text")


def _new_message() -> Json:
    return {
        "type": "message",
        "id": f"msg_{uuid4().hex}",
        "role": "assistant",
        "status": "in_progress",
        "content": [],
    }


def _part(text: str) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _without_text(response: Json) -> Json:
    return {name: own for name, own in response.items() if name != "output_text"} | {"output": []}
