"""The OpenAPI document. Its schemas come from the structs that the endpoints validate with."""

from importlib.metadata import version
from typing import Any

import msgspec

from groundwire.services.http.check import CheckOptions
from groundwire.services.http.errors import ErrorBody
from groundwire.services.http.live.recent import RecentStream
from groundwire.services.http.proxy.codecs.chat import ChatRequest
from groundwire.services.http.proxy.request import GuardOptions
from groundwire.services.http.sockets import Rejection
from groundwire.services.review.store import Label
from groundwire.streaming.events import Inbound, Outbound
from groundwire.streaming.files.records import Record, Result

Json = dict[str, Any]
_SOURCES = ["The bridge opened in 1932."]
_QUESTION = "When did the bridge open?"
_RECORD = {"question": _QUESTION, "sources": _SOURCES, "answer": "It opened in 1958."}
_CHAT = {
    "model": "my-model",
    "messages": [{"role": "user", "content": _QUESTION}],
    "groundwire": {"sources": _SOURCES, "policy": "block"},
}


def _json(schema: Json, **more: object) -> Json:
    return {"application/json": {"schema": schema, **more}}


_OBJECT = _json({"type": "object"})


def openapi_document() -> Json:
    shapes = (
        Record,
        CheckOptions,
        Result,
        ChatRequest,
        GuardOptions,
        Inbound,
        Outbound | Rejection,
        list[RecentStream],
        Label,
        ErrorBody,
    )
    schemas, components = msgspec.json.schema_components(shapes, ref_template="#/components/schemas/{name}")
    record, options, result, chat, guard, inbound, outbound, recent, label, error = schemas

    def operation(
        summary: str, reply: str, content: Json, body: Json | None = None, status: str = "200"
    ) -> Json:
        responses = {
            status: {"description": reply, "content": content},
            "default": {"description": "An error.", "content": _json(error)},
        }
        request = {"requestBody": {"required": True, "content": body}} if body else {}
        return {"summary": summary, "responses": responses, **request}

    guarded = {"type": "object", "properties": {"groundwire": guard}}

    def probe(summary: str) -> Json:
        return {"get": operation(summary, "Yes.", _OBJECT) | {"security": []}}

    def query(**meanings: str) -> list[Json]:
        return [
            {"name": name, "in": "query", "description": meaning, "schema": {"type": "string"}}
            for name, meaning in meanings.items()
        ]

    paths = {
        "/v1/check": {
            "post": operation(
                "Check a whole answer",
                "The result, whatever its status.",
                _json(result),
                _json({"allOf": [record, options]}, example=_RECORD),
            )
        },
        "/v1/streams": {
            "get": operation(
                "Check answers as they stream (WebSocket)",
                "Send `Start`, `Delta` and `End` events, one to a message. Each stream ends with a `Done`.",
                _json({"anyOf": [outbound, inbound]}),
                status="101",
            )
        },
        "/v1/chat/completions": {
            "post": operation(
                "Guard a chat completion of the configured upstream",
                "The upstream's reply. Each choice's `groundwire` is a `Result`; in a stream it is an "
                "`Alert`, a `Verdict` or, last, the `Result`. A cut choice ends with `content_filter`.",
                _OBJECT | {"text/event-stream": {"schema": {"type": "string"}}},
                _json({"allOf": [chat, guarded]}, example=_CHAT),
            )
        },
        **{
            f"/v1/{path}": {
                "post": operation(
                    f"Guard a reply of the upstream's {name} API",
                    f"The upstream's reply, with the `Result` as `groundwire`. A cut one ends with `{stop}`.",
                    _OBJECT | {"text/event-stream": {"schema": {"type": "string"}}},
                    _json(guarded),
                )
            }
            for path, name, stop in (
                ("responses", "OpenAI Responses", "content_filter"),
                ("messages", "Anthropic Messages", "refusal"),
            )
        },
        "/v1/models": {"get": operation("List the upstream's models", "Its reply.", _OBJECT)},
        "/v1/recent": {
            "parameters": query(find="A part of the stream's id, or of the caller's."),
            "get": operation("List recent streams", "The newest first, with no text.", _json(recent)),
        },
        "/v1/reviews": {
            "parameters": query(show="`all`, `labelled` or `unlabelled`.", before="The last row's `number`."),
            "get": operation("List the streams kept for review", "A page, and what the labels say.", _OBJECT),
        },
        "/v1/reviews/{stream}": {
            "parameters": [{"name": "stream", "in": "path", "required": True, "schema": {"type": "string"}}],
            "get": operation("Read a kept stream", "Its text, spans and evidence.", _OBJECT),
            "put": operation("Label a kept stream", "What the labels now say.", _OBJECT, _json(label)),
            "delete": operation("Delete kept streams, by their id or the caller's", "How many.", _OBJECT),
        },
        "/v1/labels": {
            "get": operation("Export the labels", "For `calibrate` and `train`.", {"application/jsonl": {}})
        },
        "/metrics": {
            "get": operation("Read the metrics of all replicas", "For Prometheus.", {"text/plain": {}})
        },
        "/healthz": probe("Is the process alive?"),
        "/readyz": probe("Can it check answers?"),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Groundwire", "version": version("groundwire")},
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"key": []}],
    }
