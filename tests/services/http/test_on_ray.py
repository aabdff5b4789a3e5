"""Through real Ray Serve, whose own proxy carries bodies, WebSockets and disconnects."""

import json
import re

import httpx2
import pytest
from openai import OpenAI
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.rigs.service import PATIENCE, Service
from groundwire.streaming.events import encode
from groundwire.streaming.files.records import Record, record_events
from tests.support.http import AFTER, DONE, HANG, RIGHT, SOURCE, WRONG, answer_chunks, chunk

FLAG_NONE, FLAG_ALL = 1, 1e-9  # thresholds, as the tiny bundle's scores are random


def test_check_websocket_and_proxy(tiny, upstream):
    record = {"sources": [SOURCE], "answer": RIGHT + AFTER}
    with (
        Service(tiny.folder, upstream=upstream.url, body_bytes=10_000) as service,
        httpx2.Client(base_url=service.url, timeout=PATIENCE) as web,
        OpenAI(base_url=f"{service.url}/v1", api_key="k", max_retries=0, timeout=PATIENCE) as sdk,
    ):
        for path in ("/healthz", "/readyz", "/", "/console/main.js", "/docs", "/v1/console/examples"):
            assert web.get(path).status_code == 200
        assert web.post("/v1/check", json=record | {"threshold": FLAG_NONE}).json()["status"] == "grounded"
        assert re.search(r'^groundwire_results_total{.*"grounded".*} 1.0$', web.get("/metrics").text, re.M)
        assert web.post("/v1/check", content=b" " * 20_000).status_code == 413
        assert web.get("/v1/recent", headers={"host": "rebound.example"}).status_code == 403

        address = service.url.replace("http", "ws") + "/v1/streams"
        with pytest.raises(InvalidStatus, match="403"):
            connect(address, origin="https://site.example")
        with connect(address, subprotocols=["groundwire"]) as socket:
            for event in record_events(Record(**record), "a", chunk=5, threshold=FLAG_ALL):
                socket.send(encode(event), text=True)
            while (last := json.loads(socket.recv(PATIENCE)))["type"] != "done":
                pass
            assert (socket.subprotocol, last["stream"], last["status"]) == ("groundwire", "a", "flagged")

        def chat(threshold, *parts):
            upstream.streams(*parts)
            options = {"groundwire": {"sources": [SOURCE], "policy": "block", "threshold": threshold}}
            return sdk.chat.completions.create(model="m", messages=[], stream=True, extra_body=options)

        def read(chunks):
            choices = [each.choices[0] for each in chunks]
            return "".join(choice.delta.content or "" for choice in choices), choices[-1].finish_reason

        assert read(chat(FLAG_NONE, *answer_chunks(RIGHT, AFTER), DONE)) == (RIGHT + AFTER, "stop")
        assert read(chat(FLAG_ALL, chunk(WRONG + AFTER), HANG)) == ("", "content_filter")
        assert upstream.cancelled.wait(PATIENCE)
        with chat(FLAG_NONE, chunk(RIGHT + AFTER), HANG) as left_early:
            assert any(each.choices[0].delta.content for each in left_early)
        assert upstream.cancelled.wait(PATIENCE)

        statuses = [row["status"] for row in web.get("/v1/recent").json()]
        assert statuses[1:] == ["blocked", "grounded", "flagged", "grounded"]
        assert not any(private in service.log for private in ("Traceback", "bridge"))
