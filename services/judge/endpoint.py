"""An OpenAI-compatible API, asked with retries."""

import asyncio
import logging
import random
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

import httpx2
import msgspec

from groundwire.detectors.sentence.judge.opinion import SCHEMA
from groundwire.detectors.sentence.judge.prompt import Prompt
from groundwire.services.provider_keys import key_headers
from groundwire.services.settings import Settings
from groundwire.streaming.client.providers import content_text

_ATTEMPTS, _BACKOFF_SECONDS = 3, 0.25
_RETRIED, _REFUSED_FIELD = (408, 409, 429, 500, 502, 503, 504, 529), (400, 422)
_FORMAT = {"type": "json_schema", "json_schema": {"name": "verdict", "strict": True, "schema": SCHEMA}}
# Some servers refuse a schema, and reasoning models a temperature. The first that is taken is kept.
_OPTIONS: tuple[dict[str, Any], ...] = (
    {"response_format": _FORMAT, "temperature": 0},
    {"response_format": _FORMAT},
    {"temperature": 0},
    {},
)
logging.getLogger("httpx2").setLevel(logging.WARNING)  # it would log the URL, which may hold a key


class Said(NamedTuple):
    text: str = ""
    failure: str | None = None  # it quotes neither the prompt nor the reply
    input_tokens: int = 0
    output_tokens: int = 0


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Message(msgspec.Struct):
    content: Any = None


class _Choice(msgspec.Struct):
    message: _Message


class _Completion(msgspec.Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class JudgeEndpoint:
    """One event loop owns it."""

    def __init__(self, settings: Settings) -> None:
        assert settings.judge
        base, key = httpx2.URL(settings.judge), settings.judge_api_key
        self._url = base.copy_with(path=f"{base.path.rstrip('/')}/chat/completions")
        self._model, self._seconds = settings.judge_model, settings.judge_seconds
        self._client = httpx2.AsyncClient(
            headers={"user-agent": "groundwire", **(key_headers(base, key) if key else {})},
            timeout=None,
            limits=httpx2.Limits(max_connections=settings.judge_calls),
        )
        self._options = 0
        self._quiet_until = 0.0  # a `Retry-After` holds for every call

    async def ask(self, prompt: Prompt) -> Said:
        deadline = time.monotonic() + self._seconds
        try:
            async with asyncio.timeout(self._seconds):
                for attempt in range(_ATTEMPTS):
                    pause = max(
                        self._quiet_until - time.monotonic(),
                        attempt * _BACKOFF_SECONDS * random.uniform(1, 2),
                    )
                    if time.monotonic() + pause >= deadline:
                        return Said(failure="rate_limited")
                    await asyncio.sleep(pause)
                    said, may_retry = await self._attempt(prompt)
                    if not may_retry:
                        break
                return said
        except TimeoutError:
            return Said(failure="timeout")

    async def close(self) -> None:
        await self._client.aclose()

    async def _attempt(self, prompt: Prompt) -> tuple[Said, bool]:
        for options in range(self._options, len(_OPTIONS)):
            try:
                body = {"model": self._model, "messages": prompt, **_OPTIONS[options]}
                reply = await self._client.post(self._url, json=body)
            except httpx2.HTTPError:
                return Said(failure="unreachable"), True
            if reply.is_success:
                self._options = options
                return _read(reply.content), False
            # llama-cpp-python's server refuses a field with a 500.
            if reply.status_code not in _REFUSED_FIELD and b"response_format" not in reply.content:
                break
        self._quiet_until = max(self._quiet_until, time.monotonic() + _retry_after(reply))
        failure = (
            "rate_limited"
            if reply.status_code == 429
            else "refused"
            if reply.status_code < 500
            else "unreachable"
        )
        return Said(failure=failure), reply.status_code in _RETRIED


def _read(content: bytes) -> Said:
    try:
        completion = msgspec.json.decode(content, type=_Completion)
        text, usage = content_text(completion.choices[0].message.content), completion.usage or _Usage()
    except (ValueError, IndexError, RecursionError):
        return Said(failure="nonsense")
    return Said(text or "", None, max(usage.prompt_tokens or 0, 0), max(usage.completion_tokens or 0, 0))


def _retry_after(reply: httpx2.Response) -> float:
    """In seconds, or as a date. An hour at most, so that one wrong header does not end the judging."""
    asked, seconds = reply.headers.get("retry-after", ""), 0.0
    try:
        seconds = float(asked)
    except ValueError:
        with suppress(ValueError):
            seconds = parsedate_to_datetime(asked).timestamp() - time.time()
    return min(seconds, 3600) if seconds > 0 else 0.0
