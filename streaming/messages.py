"""OpenAI's chat messages, as far as checking needs them. Other fields, such as images, are dropped."""

from typing import Any

from msgspec import Struct


class Part(Struct, frozen=True, omit_defaults=True):
    text: str | None = None


class Function(Struct, frozen=True, omit_defaults=True):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class ToolCall(Struct, frozen=True, omit_defaults=True):
    id: str | None = None
    function: Function | None = None


class Message(Struct, frozen=True, omit_defaults=True):
    role: str
    content: str | tuple[Part, ...] | None = None
    name: str | None = None
    tool_calls: tuple[ToolCall, ...] | None = None
    tool_call_id: str | None = None
    function_call: Function | None = None

    @property
    def text(self) -> str:
        """What evidence offsets count in."""
        if isinstance(self.content, tuple | list):
            return "\n".join(part.text for part in self.content if part.text)
        return self.content or ""
