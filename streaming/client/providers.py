"""Finds the answer text in the chunks of an LLM's stream: SDK objects, or the same as parsed JSON."""

from collections.abc import Mapping
from typing import Any

from groundwire.streaming.client.errors import ProviderError

_RESPONSES_ENDS = {"response.completed", "response.incomplete"}
_ANTHROPIC_EVENTS = {
    "message_start",
    "message_delta",
    "message_stop",
    "content_block_start",
    "content_block_delta",
    "content_block_stop",
}
# The SDKs' `.stream()` helpers follow each raw event with one of these, which repeats it.
_ANTHROPIC_ECHOES = {"text", "citation", "thinking", "signature", "input_json", "compaction"}
_CHAT_ECHOES = ("content.", "refusal.", "tool_calls.", "logprobs.")
_CHAT, _RESPONSES, _ANTHROPIC = "OpenAI Chat Completions", "OpenAI Responses", "Anthropic Messages"
_TERMINAL_EVENTS = {
    _CHAT: "a `finish_reason`",
    _RESPONSES: "`response.completed`",
    _ANTHROPIC: "`message_stop`",
}


def _field(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def _unknown(chunk: object) -> ProviderError:
    return ProviderError(
        f"cannot find the answer text in a chunk of type `{type(chunk).__name__}`. Pass strings, or a stream "
        f"of {_CHAT}, {_RESPONSES} or {_ANTHROPIC}"
    )


def content_text(content: object) -> str | None:
    """Of a chat message's `content`, which some servers make a list of typed parts. None if it is unknown."""
    if not isinstance(content, list):
        return content if isinstance(content, str) else "" if content is None else None
    texts = [_field(part, "text") for part in content if _field(part, "type") in ("text", None)]
    is_known = all(_field(part, "type") for part in content) and all(isinstance(text, str) for text in texts)
    return "".join(texts) if is_known else None


class ProviderReader:
    """For one stream."""

    def __init__(self) -> None:
        self._format: str | None = None
        self.complete = False

    def read(self, chunk: object) -> str:
        """The chunk's answer text. Tool calls, reasoning, refusals and usage have none."""
        text = chunk if isinstance(chunk, str) else self._dispatch(chunk)
        if not isinstance(text, str):
            raise _unknown(chunk)
        return text

    def finish(self) -> None:
        """The SDKs' iterators end quietly when a connection closes early."""
        if self._format and not self.complete:
            missing = _TERMINAL_EVENTS[self._format]
            raise ProviderError(f"the {self._format} stream was cut short: it ended without {missing}")

    def _dispatch(self, chunk: object) -> object:
        kind = _field(chunk, "type")
        kind = kind if isinstance(kind, str) else ""
        if kind in ("error", "response.failed") or _field(chunk, "error"):
            fault = _field(_field(chunk, "response") or chunk, "error") or chunk
            code = _field(fault, "code") or _field(fault, "type")
            raise ProviderError(f"the provider reported an error in mid-stream: {str(code)[:80]!r}")
        if isinstance(_field(chunk, "choices"), list):
            return self._chat(chunk)
        if kind == "chunk" and isinstance(_field(_field(chunk, "chunk"), "choices"), list):
            return self._chat(_field(chunk, "chunk"))
        if kind.startswith("response."):
            self._format = _RESPONSES
            self.complete |= kind in _RESPONSES_ENDS
            return _field(chunk, "delta") if kind == "response.output_text.delta" else ""
        if kind in _ANTHROPIC_EVENTS:
            return self._anthropic(kind, chunk)
        is_echo = {
            _ANTHROPIC: kind in _ANTHROPIC_ECHOES,
            _CHAT: kind.startswith(_CHAT_ECHOES) or (not kind and _field(chunk, "usage") is not None),
        }
        return "" if kind in ("ping", "keepalive") or is_echo.get(self._format or "") else None

    def _chat(self, chunk: object) -> object:
        self._format = _CHAT
        choices = _field(chunk, "choices")
        if len(choices) > 1 or any(_field(choice, "index") for choice in choices):
            raise ProviderError(
                "the stream has several choices (n > 1): guard each one's text as its own stream"
            )
        if not choices:
            return ""
        choice = choices[0]
        delta = _field(choice, "delta")
        if delta is None and (_field(choice, "text") or _field(choice, "message")):
            return None  # legacy completions, or not a stream. Beside a delta they only repeat it
        self.complete |= bool(_field(choice, "finish_reason"))
        return None if isinstance(delta, str) else content_text(_field(delta, "content"))

    def _anthropic(self, kind: str, chunk: object) -> object:
        self._format = _ANTHROPIC
        self.complete |= kind == "message_stop"
        part = _field(chunk, "content_block" if kind == "content_block_start" else "delta")
        return _field(part, "text") if _field(part, "type") in ("text", "text_delta") else ""
