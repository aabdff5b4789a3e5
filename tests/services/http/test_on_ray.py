"""Through real Ray Serve, whose own proxy carries bodies, WebSockets and disconnects.

One service runs through these tests in order: it starts without its model hub, and the last one stops it.
"""

import json
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx2
import pytest
from openai import APIError, OpenAI
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from benchmarks.rigs.service import PATIENCE, Service, wait_until, wait_until_gone
from groundwire.services.http.bounded_sockets import MOST_UNSENT_BYTES
from groundwire.streaming.events import encode
from groundwire.streaming.files.records import Record, record_events
from tests.support.http import (
    AFTER,
    DONE,
    HANG,
    RIGHT,
    SOURCE,
    WRONG,
    FakeUpstream,
    answer_chunks,
    chunk,
    judgement,
)
from tests.support.hub import Hub

FLAG_NONE, FLAG_ALL = 1, 1e-9  # thresholds, as the tiny bundle's scores are random
RECORD = {"sources": [SOURCE], "answer": RIGHT + AFTER}
BODY_BYTES, JUDGE_KEY = 10_000, "the-judge-s-key"


@pytest.fixture(scope="module")
def hub(tiny):
    with Hub(tiny.folder.parent) as hub:
        yield hub


@pytest.fixture(scope="module")
def judge():
    """It refuses every call, so the detectors' verdicts stand."""
    with FakeUpstream() as judge:
        judge.responds({}, 401)
        yield judge


@pytest.fixture(scope="module")
def starting(tiny, hub, upstream, judge, tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    manifest = shutil.copytree(tiny.folder, folder / "bundle") / "manifest.json"
    manifest.write_text(manifest.read_text().replace(str(hub.folder), "tiny"))
    environment = {
        "HF_ENDPOINT": hub.url,
        "HF_HOME": str(folder / "models"),
        "HF_HUB_OFFLINE": "0",
        "GROUNDWIRE_JUDGE_API_KEY": JUDGE_KEY,
    }
    with Service(
        manifest.parent,
        environment=environment,
        wait=False,
        upstream=upstream.url,
        body_bytes=BODY_BYTES,
        judge=judge.url,
        judge_model="wise",
        judge_share=1,
        review_db=folder / "review.sqlite",
        shutdown_seconds=6,
    ) as service:
        yield service


@pytest.fixture
def service(starting, hub):
    hub.is_away = False
    starting.wait_until_ready()
    starting.wait_for_readyz(200)
    return starting


@pytest.fixture
def web(service):
    with httpx2.Client(base_url=service.url, timeout=PATIENCE) as web:
        yield web


@pytest.fixture
def address(service):
    return service.url.replace("http", "ws") + "/v1/streams"


@pytest.fixture
def chat(service, upstream):
    with OpenAI(base_url=f"{service.url}/v1", api_key="k", max_retries=0, timeout=PATIENCE) as sdk:

        def chat(threshold, *parts):
            upstream.streams(*parts)
            options = {"groundwire": {"sources": [SOURCE], "policy": "block", "threshold": threshold}}
            return sdk.chat.completions.create(model="m", messages=[], stream=True, extra_body=options)

        yield chat


def open_stream(socket, name):
    """Returns the events still to send, once the first sentence has its verdict."""
    *first, end = record_events(Record(**RECORD), name, threshold=FLAG_NONE)
    for event in first:
        socket.send(encode(event), text=True)
    hear(socket, "verdict")
    return encode(end)


def hear(socket, kind):
    while (event := json.loads(socket.recv(PATIENCE)))["type"] != kind:
        pass
    return event


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        hear(socket, "nothing")
    return closed.value.rcvd and closed.value.rcvd.code


def fault(reply):
    return reply.status_code, reply.json()["error"]["code"]


def test_it_waits_for_the_model_hub_unready(starting):
    starting.wait_for_log("waiting for the model hub: ")
    assert starting.wait_for_readyz(503)["error"]["type"] == "server_error"
    assert fault(httpx2.post(f"{starting.url}/v1/check", json=RECORD, timeout=PATIENCE)) == (
        503,
        "unreachable",
    )


def test_check_websocket_and_proxy(service, web, address, chat, upstream):
    for path in ("/healthz", "/readyz", "/", "/console/main.js", "/docs", "/v1/console/examples"):
        assert web.get(path).status_code == 200
    assert web.post("/v1/check", json=RECORD | {"threshold": FLAG_NONE}).json()["status"] == "grounded"
    assert re.search(r'^groundwire_results_total{.*"grounded".*} 1.0$', web.get("/metrics").text, re.M)
    assert web.post("/v1/check", content=b" " * 2 * BODY_BYTES).status_code == 413
    assert web.get("/v1/recent", headers={"host": "rebound.example"}).status_code == 403

    with pytest.raises(InvalidStatus, match="403"):
        connect(address, origin="https://site.example")
    with connect(address, subprotocols=["groundwire"]) as socket:
        for event in record_events(Record(**RECORD), "a", chunk=5, threshold=FLAG_ALL):
            socket.send(encode(event), text=True)
        while (last := json.loads(socket.recv(PATIENCE)))["type"] != "done":
            pass
        assert (socket.subprotocol, last["stream"], last["status"]) == ("groundwire", "a", "flagged")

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


def test_unknown_paths_and_methods_get_the_documented_error(web):
    assert fault(web.get("/nothing")) == fault(web.get("/console/nothing.js")) == (404, "not_found")
    assert fault(web.get("/v1/check")) == (405, "method_not_allowed")


def test_an_upstream_s_own_error_is_not_taken_for_a_lost_replica(web, upstream):
    upstream.reply = (502, {"content-type": "text/html"}, [b"<p>Bad gateway"])
    reply = web.post(
        "/v1/chat/completions", json={"model": "m", "messages": [], "groundwire": {"sources": [SOURCE]}}
    )
    assert (reply.status_code, reply.text) == (502, "<p>Bad gateway")


def test_the_judge_overrules_the_detectors_and_their_verdict_stands_when_it_fails(service, web, judge):
    def check(threshold):
        return web.post(
            "/v1/check", json={"sources": [SOURCE], "answer": WRONG, "threshold": threshold}
        ).json()

    judge.responds(judgement("contradicted", wrong=["1958"], evidence=["opened in 1932"]))
    (span,) = check(FLAG_NONE)["spans"]
    assert (span["text"], span["evidence"][0]["text"]) == ("1958", "opened in 1932")
    path, headers, body = judge.requests[-1]
    assert (path, headers["authorization"], body["model"]) == (
        "/v1/chat/completions",
        f"Bearer {JUDGE_KEY}",
        "wise",
    )
    judge.responds(judgement("supported"))
    assert check(FLAG_ALL)["status"] == "grounded"
    judge.responds({}, 401)
    assert check(FLAG_ALL)["status"] == "flagged"

    page = web.get("/metrics").text
    for outcome in ("flagged", "cleared"):
        assert re.search(rf'^groundwire_judge_calls_total{{.*outcome="{outcome}".*}} 1.0$', page, re.M)
    assert len(service.replicas("Judge")) == 1 and JUDGE_KEY not in service.log


def test_a_label_outlives_the_review_replica(service, web):
    web.post("/v1/check", json=RECORD | {"id": "ticket-4711", "threshold": FLAG_ALL}).raise_for_status()
    (row,) = wait_until(
        lambda: [row for row in web.get("/v1/reviews").json()["streams"] if row["id"] == "ticket-4711"],
        "it is kept",
    )
    web.put(f"/v1/reviews/{row['stream']}", json={"faithful": True}).raise_for_status()
    (replica,) = service.replicas("Review")
    replica.kill()
    assert web.post("/v1/check", json=RECORD | {"threshold": FLAG_NONE}).json()["status"] == "grounded"
    exported = wait_until(
        lambda: (reply := web.get("/v1/labels")).is_success and reply, "it is replaced"
    ).json()
    assert (exported["answer"], exported["faithful"]) == (RECORD["answer"], True)


def test_a_caller_that_never_reads_is_closed_and_its_streams_are_aborted(web, address):
    name, heard = "\x01" * 200, 0  # each message is refused by an event with this name, escaped
    refused = json.dumps({"type": "delta", "stream": name, "seq": 1, "text": 5})

    def is_aborted():
        return any(
            row["id"] == "unread" and row["status"] == "unverified" for row in web.get("/v1/recent").json()
        )

    with connect(address, max_queue=1, compression=None, ping_interval=None) as socket:
        open_stream(socket, "unread")
        for _ in range(100):
            for _ in range(MOST_UNSENT_BYTES // len(refused) // 10):
                socket.send(refused)
            if is_aborted():
                break
        assert is_aborted()
        with pytest.raises(ConnectionClosed, match="1008"):
            while True:
                heard += len(socket.recv(PATIENCE))
    assert heard < MOST_UNSENT_BYTES  # only what the kernel held


def test_a_caller_that_sends_faster_than_its_replica_reads_is_held_back(service, address):
    (replica,) = service.replicas("Ingress")
    message, count, sent = "x" * BODY_BYTES, 5_000, []

    def flood():
        for _ in range(count):
            sent.append(socket.send(message))

    def has_stopped():
        before = len(sent)
        httpx2.get(f"{service.url}/-/healthz", timeout=PATIENCE)  # the proxy has had a turn
        time.sleep(0.5)
        return len(sent) == before

    with connect(address, max_queue=None, compression=None) as socket, ThreadPoolExecutor() as caller:
        replica.suspend()
        try:
            flooding = caller.submit(flood)
            wait_until(has_stopped, "the caller sends no more", pause=0)
            assert len(sent) < count
        finally:
            replica.resume()
        flooding.result(PATIENCE)
        assert {json.loads(socket.recv(PATIENCE))["type"] for _ in range(count)} == {"error"}


def test_it_is_not_ready_while_its_only_entailment_replica_is_dead(service):
    (replica,) = service.replicas("Entailment")
    replica.kill()
    assert service.wait_for_readyz(503)["error"]["code"] == "not_ready"


def test_a_lost_replica_s_requests_end_in_the_documented_way(service, web, address, chat, upstream):
    with connect(address) as socket, ThreadPoolExecutor() as callers:
        open_stream(socket, "a")
        streamed = chat(FLAG_NONE, chunk(RIGHT + AFTER), HANG)
        assert any(each.choices[0].delta.content for each in streamed)
        upstream.reply, asked = (200, {"content-type": "application/json"}, [HANG]), len(upstream.requests)
        request = {"model": "m", "messages": [], "groundwire": {"sources": [SOURCE]}}
        whole = callers.submit(web.post, "/v1/chat/completions", json=request)
        wait_until(lambda: len(upstream.requests) > asked, "the upstream is asked")
        (replica,) = service.replicas("Ingress")
        replica.kill()
        assert fault(whole.result()) == (503, "unreachable")
        with pytest.raises(APIError, match="a replica was lost"):
            list(streamed)
        assert close_code(socket) == 1012


def test_sigterm_lets_open_streams_finish_and_then_ends_the_rest(service, web, address, chat):
    go_on, processes = Event(), service.processes
    with connect(address) as finishing, connect(address) as lingering, connect(address) as idle:
        end = open_stream(finishing, "a")
        open_stream(lingering, "b")
        opening, first, second, stop = answer_chunks(RIGHT + AFTER, " " + RIGHT)
        ending = chat(FLAG_NONE, opening, first, lambda: go_on.wait(PATIENCE), second, stop, DONE)
        assert any(each.choices[0].delta.content for each in ending)
        hanging = chat(FLAG_NONE, chunk(RIGHT + AFTER), HANG)
        assert any(each.choices[0].delta.content for each in hanging)

        service.process.terminate()
        assert close_code(idle) == 1012
        assert fault(web.get("/readyz")) == (503, "not_ready")
        assert fault(web.post("/v1/check", json=RECORD)) == (503, "shutting_down")
        go_on.set()
        finishing.send(end, text=True)
        assert hear(finishing, "done")["status"] == "grounded"
        assert list(ending)[-1].choices[0].finish_reason == "stop"

        done = hear(lingering, "done")
        assert (done["status"], done["reason"]) == ("unverified", "shutting_down")
        assert close_code(finishing) == close_code(lingering) == 1012
        with pytest.raises(APIError, match="shutting down"):
            list(hanging)
    assert service.process.wait(PATIENCE) == 0
    wait_until_gone(processes)
