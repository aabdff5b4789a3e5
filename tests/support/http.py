"""The HTTP app under plain uvicorn, and an LLM API on loopback whose replies a test writes."""

import json
import socket
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import uvicorn

PATIENCE = 60
SOURCE = "The bridge opened in 1932. It is 503 metres long."
RIGHT, WRONG, AFTER = "The bridge is long. ", "It opened in 1958. ", "It is made of steel."
DONE = b"data: [DONE]\n\n"
HANG = object()  # in a reply: go silent until the caller hangs up


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


@contextmanager
def running(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1))
        thread = Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def chunk(delta=None, index=0, top=None, **choice):
    """`delta` may be just its text. Without one the chunk has no choices."""
    delta = {"content": delta} if isinstance(delta, str) else delta
    choices = [] if delta is None else [{"index": index, "delta": delta, "finish_reason": None, **choice}]
    envelope = {"id": "chat-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    return {**envelope, "choices": choices, **(top or {})}


def answer_chunks(*deltas, index=0):
    opening = chunk({"role": "assistant", "content": ""}, index)
    return [opening, *(chunk(delta, index) for delta in deltas), chunk({}, index, finish_reason="stop")]


def judgement(verdict, wrong=(), evidence=()):
    """A judge's whole reply."""
    said = {"evidence": evidence, "reason": "", "verdict": verdict, "wrong": wrong}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return {"choices": [{"message": {"content": json.dumps(said)}}], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def do_POST(self):
        upstream = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        upstream.requests.append((self.path, self.headers, json.loads(body or "null")))
        status, headers, parts = upstream.earlier.pop(0) if upstream.earlier else upstream.reply
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(ConnectionError):
            for part in parts:
                if part is HANG:
                    try:
                        self.rfile.read(1)
                    finally:
                        upstream.cancelled.set()
                elif callable(part):
                    part()
                else:
                    self.wfile.write(
                        part if isinstance(part, bytes) else f"data: {json.dumps(part)}\n\n".encode()
                    )

    do_GET = do_POST


class FakeUpstream(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.earlier, self.cancelled = [], [], Event()
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def then(self):
        """The reply just set is given once, before whichever is set next."""
        self.earlier.append(self.reply)

    def streams(self, *parts):
        """Chunks, raw bytes, `HANG`, or functions to call on the way."""
        self.cancelled.clear()
        self.reply = (200, {"content-type": "text/event-stream"}, parts)

    def responds(self, body, status=200, headers=None):
        self.reply = (
            status,
            {"content-type": "application/json", **(headers or {})},
            [json.dumps(body).encode()],
        )
