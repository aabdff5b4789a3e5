"""What the proxy adds: each answer is streamed from a paced local upstream, directly and then through it."""

import json
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate, product
from threading import Thread
from typing import TYPE_CHECKING, get_args

import httpx2
import numpy as np

from groundwire.services.http.proxy.codecs.anthropic import AnthropicCodec
from groundwire.services.http.proxy.codecs.chat import ChatCodec
from groundwire.services.http.proxy.codecs.codec import Codec, Json
from groundwire.services.http.proxy.codecs.responses import ResponsesCodec
from groundwire.services.http.proxy.endpoints import APIS
from groundwire.streaming.client.gate import Mode
from groundwire.streaming.client.providers import ProviderReader
from groundwire.streaming.events import encode

if TYPE_CHECKING:
    from groundwire.services.bench.workload import Replayed

# Takes the upstream's base URL, and yields that of a service that guards it.
StartService = Callable[[str], AbstractContextManager[str]]
_TIMEOUT_SECONDS = 300
# The least that each API can send: an event with text, and its last.
_EVENTS: dict[type[Codec], tuple[Callable[[str], Json], Json]] = {
    ChatCodec: (
        lambda text: {"choices": [{"index": 0, "delta": {"content": text}}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
    ),
    ResponsesCodec: (
        lambda text: {"type": "response.output_text.delta", "delta": text},
        {"type": "response.completed", "response": {}},
    ),
    AnthropicCodec: (
        lambda text: {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": text},
        },
        {"type": "message_stop"},
    ),
}


class _PacedUpstream(BaseHTTPRequestHandler):
    """Streams the request's own `deltas`, at its `rate`."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response_only(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        api = next(api for api in APIS if self.path.endswith(api.path))
        began, (text_event, last) = time.perf_counter(), _EVENTS[api]
        with suppress(ConnectionError):
            for number, text in enumerate(asked["deltas"], 1):
                time.sleep(max(0, began + number / asked["rate"] - time.perf_counter()))
                self.wfile.write(api.frame(text_event(text)))
            self.wfile.write(api.frame(last) + api.ending)


@contextmanager
def _paced_upstream(port: int) -> Iterator[str]:
    with ThreadingHTTPServer(("127.0.0.1", port), _PacedUpstream) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def _arrivals(client: httpx2.Client, url: str, answer: "Replayed", rate: float, mode: Mode) -> list[float]:
    """Milliseconds from the request to each token, and last to the end of the stream."""
    options = {
        "sources": answer.uncached().record.sources,
        "question": answer.record.question,
        "mode": mode,
        "policy": "flag",
    }
    body = {"messages": [], "stream": True, "deltas": answer.deltas, "rate": rate, "groundwire": options}
    lengths, times = [0], [0.0]
    began = time.perf_counter()
    with client.stream("POST", url, content=encode(body)) as reply:
        for event in httpx2.EventSource(reply.raise_for_status()):
            text = "" if event.data == "[DONE]" else ProviderReader().read(json.loads(event.data))
            lengths.append(lengths[-1] + len(text))
            times.append(1e3 * (time.perf_counter() - began))
    if lengths[-1] != len(answer.record.answer):
        raise RuntimeError("the proxy withheld part of an answer: it was not verified, so it cannot be timed")
    return [times[bisect_left(lengths, end)] for end in accumulate(map(len, answer.deltas))] + times[-1:]


def proxy_lag(
    answers: Sequence["Replayed"],
    rate: float,
    service: str | StartService,
    api_key: str | None = None,
    upstream_port: int = 0,
) -> dict[str, dict[str, float]]:
    """Added milliseconds by API and mode, one stream at a time at `rate` tokens a second.

    A `service` that is a base URL must already have http://127.0.0.1:`upstream_port`/v1 as its upstream.
    The first answer only warms up.
    """
    modes: tuple[Mode, ...] = get_args(Mode)
    headers = {"authorization": f"Bearer {api_key}"} if api_key else None
    table: dict[str, dict[str, float]] = {}
    with (
        _paced_upstream(upstream_port) as direct,
        nullcontext(service.rstrip("/")) if isinstance(service, str) else service(f"{direct}/v1") as proxied,
        httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS) as client,
    ):
        _arrivals(client, f"{proxied}/v1{ChatCodec.path}", answers[0], rate, modes[0])
        unguarded = [
            _arrivals(client, direct + ChatCodec.path, answer, rate, modes[0]) for answer in answers[1:]
        ]
        for api, mode in product(APIS, modes):
            added = [
                np.array(_arrivals(client, f"{proxied}/v1{api.path}", answer, rate, mode)) - times
                for answer, times in zip(answers[1:], unguarded, strict=True)
            ]
            tokens = np.concatenate([each[:-1] for each in added])
            table[f"{api.path.split('/')[1]} {mode}"] = {
                "first_text_added_ms": float(np.median([each[0] for each in added])),
                "token_added_p50_ms": float(np.median(tokens)),
                "token_added_p99_ms": float(np.percentile(tokens, 99)),
                "end_added_ms": float(np.median([each[-1] for each in added])),
            }
    return table
