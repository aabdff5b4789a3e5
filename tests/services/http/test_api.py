import httpx2
import jsonschema
import pytest
from starlette.responses import Response
from starlette.testclient import TestClient
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from benchmarks.rigs.scripted import scripted_transport
from groundwire.services.http.access import AccessControl
from groundwire.services.settings import Secret, SettingsError, load_settings
from tests.support.http import AFTER, PATIENCE, RIGHT, SOURCE, WRONG

RECORD = {"id": 7, "sources": [SOURCE], "answer": RIGHT + WRONG + AFTER}
KEY = Secret("open-sesame")
web = httpx2.Client(timeout=PATIENCE)


def handshake(url, **options):
    try:
        with connect(url.replace("http", "ws") + "/v1/streams", **options):
            return 101
    except InvalidStatus as refused:
        return refused.response.status_code


def test_check_returns_the_result(url):
    result = web.post(f"{url}/v1/check", json=RECORD).json()
    assert list(result) == ["id", "status", "score", "release", "reason", "spans", "citations"]
    assert (result["id"], result["status"], result["release"]) == (7, "flagged", len(RECORD["answer"]))
    assert [(span["text"], span["evidence"][0]["source"]) for span in result["spans"]] == [("1958", "0")]


@pytest.mark.parametrize(
    ("change", "status", "reason"),
    [
        ({"policy": "block"}, "blocked", None),
        ({"threshold": 0.95}, "grounded", None),
        ({"answer": ""}, "grounded", None),
        ({"sources": []}, "unverified", "no_sources"),
        ({"sources": SOURCE}, "flagged", None),
    ],
)
def test_check_options_and_empty_input(url, change, status, reason):
    result = web.post(f"{url}/v1/check", json=RECORD | change).json()
    assert (result["status"], result["reason"]) == (status, reason)


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b"{", "not JSON"),
        (b"[]", "object"),
        (b"\xff", "JSON"),
        (b'{"a":' * 100_000, "nested"),
        (b'{"answer": "x"}', "sources"),
        (b'{"answer": 3, "sources": []}', "answer"),
        (b'{"answer": "", "sources": [], "policy": "stop"}', "policy"),
        (b'{"answer": "", "sources": [], "threshold": 2}', "threshold"),
    ],
    ids=range(8),
)
def test_a_bad_body_is_named(url, body, named):
    reply = web.post(f"{url}/v1/check", content=body)
    assert reply.status_code == 400
    assert named in reply.json()["error"]["message"]


@pytest.mark.parametrize("path", ["check", "chat/completions"])
def test_a_large_body_is_refused_with_or_without_its_length(serve, path):
    url = serve(body_bytes=100)
    for body in (b" " * 101, iter([b" " * 60] * 2)):
        assert web.post(f"{url}/v1/{path}", content=body).status_code == 413


def test_check_fails_closed(serve, silent):
    assert web.post(f"{serve(silent, verdict_seconds=0.05)}/v1/check", json=RECORD).status_code == 504
    assert not silent.listeners
    closed = scripted_transport()
    closed.close()
    assert web.post(f"{serve(closed)}/v1/check", json=RECORD).status_code == 503


def test_probes_need_no_key_and_readiness_follows_the_service(serve):
    answers = iter([False, True])
    url = serve(ready=lambda: next(answers), api_key=KEY)
    assert [web.get(f"{url}/{path}").status_code for path in ("healthz", "readyz", "readyz")] == [
        200,
        503,
        200,
    ]


def test_off_loopback_needs_a_key(serve):
    with pytest.raises(SettingsError, match="GROUNDWIRE_API_KEY"):
        serve(host="0.0.0.0")
    serve(host="0.0.0.0", api_key=KEY)  # the fixture listens on loopback, whatever the setting
    assert KEY not in repr(load_settings({"host": "0.0.0.0", "api_key": KEY}))


def test_the_key_guards_all_but_the_pages(serve):
    url = serve(api_key=KEY)
    for headers in ({}, {"authorization": "Bearer open"}, {"authorization": "Bearer é".encode()}):
        for path in ("check", "chat/completions", "models", "recent", "console/examples"):
            assert web.post(f"{url}/v1/{path}", json=RECORD, headers=headers).status_code == 401
    for headers in ({"authorization": f"bearer {KEY}"}, {"x-groundwire-key": KEY, "host": "guard.example"}):
        assert web.post(f"{url}/v1/check", json=RECORD, headers=headers).status_code == 200
    assert {web.get(url + path).status_code for path in ("/", "/docs", "/console/main.js")} == {200}
    assert handshake(url) == handshake(url, subprotocols=["groundwire.key.zz"]) == 403
    assert handshake(url, additional_headers={"authorization": f"Bearer {KEY}"}) == 101
    assert handshake(url, additional_headers={"x-groundwire-key": KEY}, origin="https://site.example") == 403


@pytest.mark.parametrize("origin", ["https://site.example", "null", "http://127.0.0.1:1"])
def test_other_sites_are_refused(url, origin):
    assert web.post(f"{url}/v1/check", json=RECORD, headers={"origin": origin}).status_code == 403
    assert handshake(url, origin=origin) == 403
    assert handshake(url, origin=url) == 101


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("rebound.example", 403),
        ("127.0.0.1.example", 403),
        ("[", 403),
        ("localhost:1", 200),
        ("[::1]:1", 200),
    ],
)
def test_without_a_key_the_host_must_be_local(url, host, status):
    assert (
        web.get(f"{url}/v1/recent", headers={"host": host, "origin": f"http://{host}"}).status_code == status
    )


def test_without_a_key_the_peer_must_be_local():
    """As when Ray's proxy is bound to every interface by its own configuration."""

    app = AccessControl(Response(), {})
    for peer, status in (("192.0.2.1", 403), ("::ffff:127.0.0.1", 200)):
        assert TestClient(app, "http://localhost", client=(peer, 1)).get("/v1/recent").status_code == status


def test_openapi_describes_what_is_served(url):

    document = web.get(f"{url}/openapi.json").json()
    operation = document["paths"]["/v1/check"]["post"]
    asked = operation["requestBody"]["content"]["application/json"]
    result = web.post(f"{url}/v1/check", json=asked["example"]).json()
    answered = operation["responses"]["200"]["content"]["application/json"]
    for value, schema in ((asked["example"], asked["schema"]), (result, answered["schema"])):
        jsonschema.validate(value, schema | {"components": document["components"]})
    assert {"/v1/streams", "/v1/chat/completions"} <= document["paths"].keys()
