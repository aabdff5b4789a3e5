"""OpenAI Chat Completions, and the ways in which compatible servers differ."""

from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar

from msgspec import Meta, Struct, to_builtins

from groundwire.services.http.bodies import validate
from groundwire.services.http.errors import ErrorBody
from groundwire.services.http.proxy.codecs.codec import (
    Asked,
    Call,
    Codec,
    Json,
    Piece,
    as_json_text,
    unknown_format,
)
from groundwire.streaming.client.providers import content_text
from groundwire.streaming.events import encode
from groundwire.streaming.messages import Message

MOST_CHOICES = 128
_ENVELOPE = ("id", "object", "created", "model", "system_fingerprint", "service_tier")
_ROUTINE = {*_ENVELOPE, "choices", "obfuscation"}
_COPIES = ("text", "message")  # some servers repeat a delta's text, or all the text so far, beside it
_CHECKED = ("role", "content", "tool_calls", "function_call")
_REASONING = ("reasoning", "reasoning_content")


class ChatRequest(Struct, frozen=True):
    """An OpenAI chat request. All of it but `groundwire` goes to the upstream, other fields included."""

    messages: list[Message]
    stream: bool | None = None
    n: Annotated[int, Meta(ge=1, le=MOST_CHOICES)] | None = None
    tools: list[Json] | None = None
    functions: list[Json] | None = None


class ChatCodec(Codec):
    path, ending = "/chat/completions", b"data: [DONE]\n\n"
    guardrail_stop: ClassVar[Json] = {"finish_reason": "content_filter"}

    def __init__(self, index: int = 0) -> None:
        super().__init__(index)
        self._envelope: Json = {}
        self._usage: Json = {}
        self._call_ids: dict[object, object] = {}  # some servers give all their calls one index

    @staticmethod
    def read_request(body: Json) -> Asked:
        request = validate(body, ChatRequest)
        functions = [
            *(tool.get("function") or {} for tool in request.tools or ()),
            *(request.functions or ()),
        ]
        schemas = {function.get("name", ""): function.get("parameters") or {} for function in functions}
        parts = (
            part for m in body["messages"] if isinstance(m.get("content"), list) for part in m["content"]
        )
        is_whole = "web_search_options" not in body and all(part.get("type") != "file" for part in parts)
        return Asked(request.messages, schemas, request.n or 1, is_whole)

    @staticmethod
    def split(reply: Json) -> list[Json]:
        return list(reply["choices"])

    @staticmethod
    def join(reply: Json, answers: Sequence[Json]) -> Json:
        return {**reply, "choices": list(answers)}

    def read_whole(self, answer: Json) -> str:
        if not answer.get("message") and not (answer.get("finish_reason") and not answer.get("text")):
            raise unknown_format()
        self._note(message := answer.get("message") or {})
        self.stop = {"finish_reason": answer.get("finish_reason")}
        if (
            (text := content_text(message.get("content"))) is None
            or content_text((answer.get("delta") or {}).get("content")) not in ("", text)
            or answer.get("text") not in (None, "", text)
        ):
            raise unknown_format()
        return text

    def rewrite(self, answer: Json, shown: str, calls: Sequence[Call], stop: Json) -> Json:
        # The other fields go, as `logprobs` and `token_ids` would spell out the text that is withheld.
        kept = {
            name: own for name, own in answer["message"].items() if name in ("role", "refusal", *_REASONING)
        }
        message = {**kept, "content": shown} | ({"tool_calls": _tool_calls(calls)} if calls else {})
        return {"index": answer.get("index", 0), "message": message, "logprobs": None, **stop}

    @staticmethod
    def route(event: Json) -> list[tuple[int, Json]]:
        if event.get("choices") is None and event.get("usage") and not event.get("type"):
            return []
        routed = []
        for choice in event["choices"]:
            delta, has_copy = choice.get("delta"), any(choice.get(name) for name in _COPIES)
            text = content_text((delta or {}).get("content"))
            if (
                choice.get("index", 0) not in range(MOST_CHOICES)
                or text is None
                or (has_copy and delta is None)
            ):
                raise unknown_format()
            bare = {name: own for name, own in choice.items() if name not in _COPIES}
            routed.append((choice.get("index", 0), {**event, "choices": [{**bare, "delta": delta or {}}]}))
        return routed

    @staticmethod
    def failure(event: Json) -> Json | None:
        return {name: event[name] for name in event if name != "choices"} if event.get("error") else None

    @staticmethod
    def error_event(body: ErrorBody) -> Json:
        event: Json = to_builtins(body)
        return event

    @staticmethod
    def frame(event: Json) -> bytes:
        return b"data: " + encode(event) + b"\n\n"

    def prepare(self, event: Json) -> list[Json]:
        (choice,) = event["choices"]
        delta, opening = dict(choice["delta"]), []
        if not self._envelope:
            self._envelope = {"object": "chat.completion.chunk"} | {
                k: event[k] for k in _ENVELOPE if k in event
            }
            if role := delta.pop("role", None):  # it has to come before any text or verdict
                opening = [self._chunk({"role": role})]
        # The client guards one choice at a time, and takes any index but 0 for a mistake.
        return [*opening, {**event, "choices": [{**choice, "index": 0, "delta": delta}]}]

    def read(self, event: Json) -> Piece:
        (choice,) = event["choices"]
        if event.get("usage"):
            self._usage = {"usage": event["usage"]}
        if choice.get("finish_reason"):
            self.stop = {"finish_reason": choice["finish_reason"]}
        return Piece(has_call=self._note(choice["delta"]), is_last=bool(choice.get("finish_reason")))

    def text_event(self, event: Json, text: str, note: object) -> Json:
        return self._chunk({"content": text} if text else {}, **({"groundwire": note} if note else {}))

    def note_event(self, note: object) -> Json:
        return self._chunk({}, groundwire=note)

    def rest(self, event: Json) -> Json | None:
        (choice,) = event["choices"]
        delta = {name: own for name, own in choice["delta"].items() if name != "content"}
        if others := _other_parts(choice["delta"].get("content")):
            delta["content"] = others
        values = [
            *delta.values(),
            *(value for name, value in choice.items() if name not in ("index", "delta")),
            *(value for name, value in event.items() if name not in _ROUTINE),
        ]
        says_anything = any(value is not None for value in values)
        return event | {"choices": [choice | {"delta": delta}]} if says_anything else None

    def sending(self, event: Json) -> Json:
        return event | {"choices": [event["choices"][0] | {"index": self.index}]}

    def closing(self, last: Sequence[Json], result: Json) -> list[Json]:
        final = self.rest(last[0]) or last[0]
        return [final | {"choices": [final["choices"][0] | {"groundwire": result}]}]

    def say(self, text: str, note: object) -> Iterator[Json]:
        yield self.text_event({}, text, note)

    def finish(self, calls: Sequence[Call], stop: Json, usage: Json | None, result: Json) -> Iterator[Json]:
        for index, call in enumerate(_tool_calls(calls)):
            yield self._chunk({"tool_calls": [call | {"index": index}]})
        used = self._usage if usage is None else {"usage": usage} if usage else {}
        yield self._chunk({}, **stop, groundwire=result) | used

    def usage_event(self, usage: Json) -> Json:
        return self._envelope | {"choices": [], "usage": usage}

    def _note(self, said: Json) -> bool:
        """Takes the calls and the unchecked content of a delta or a message. Says whether it has a call."""
        self.unchecked |= {
            "reasoning" if name in _REASONING else name
            for name, own in said.items()
            if own and name not in _CHECKED
        }
        self.unchecked |= {
            "reasoning" if part["type"] == "thinking" else part["type"]
            for part in _other_parts(said.get("content"))
        }
        calls = said.get("tool_calls") or (
            [{"function": said["function_call"]}] if said.get("function_call") else []
        )
        for place, call in enumerate(calls):
            index = call.get("index", place)
            self._call_ids[index] = call.get("id") or self._call_ids.get(index)
            own, function = (
                self.calls.setdefault((index, self._call_ids[index]), Call()),
                call.get("function") or {},
            )
            own.fields |= {name: value for name, value in call.items() if value and name != "index"}
            own.name = own.name or function.get("name") or ""
            own.arguments += as_json_text(
                function.get("arguments") or (call.get("custom") or {}).get("input")
            )
        return bool(calls)

    def _chunk(self, delta: Json, **fields: object) -> Json:
        return self._envelope | {"choices": [{"index": 0, "delta": delta, "finish_reason": None, **fields}]}


def _other_parts(content: object) -> list[Json]:
    return [part for part in content if part["type"] != "text"] if isinstance(content, list) else []


def _tool_calls(calls: Sequence[Call]) -> list[Json]:
    return [
        call.fields | {"custom": call.fields["custom"] | {"input": call.arguments}}
        if "custom" in call.fields
        else {"type": "function", **call.fields, "function": {"name": call.name, "arguments": call.arguments}}
        for call in calls
    ]
