import json
import re
from contextlib import ExitStack

import httpx2
import pytest
from websockets.sync.client import connect

from benchmarks.rigs.service import Service
from groundwire.services.settings import Secret, SettingsError
from groundwire.services.tenants import read_tenants
from groundwire.streaming.limits import Limits
from tests.support.http import DONE, PATIENCE, RIGHT, SOURCE, WRONG, answer_chunks, eventually

TENANTS = """
[[tenant]]
name = "bank"
key = "bank-key"
policy = "block"
fallback = "Please call us."
share = 0.2

[[tenant]]
name = "bank"
key = "next-bank-key"
share = 0.2

[[tenant]]
name = "lab"
key = "lab-key"
threshold = 0.95
may_override = ["policy", "threshold"]
"""
RECORD = {"sources": [SOURCE], "answer": RIGHT + WRONG}


@pytest.fixture
def tenants(tmp_path):
    (path := tmp_path / "tenants.toml").write_text(TENANTS)
    return str(path)


class Keys:
    """Calls a service with the key of each name."""

    def __init__(self, url, stack):
        self._url, self._stack = url, stack
        self._web = stack.enter_context(httpx2.Client(base_url=url, timeout=PATIENCE))

    def call(self, name, path, method="GET", body=None):
        return self._web.request(method, path, json=body, headers={"authorization": f"Bearer {name}-key"})

    def check(self, name, **fields):
        return self.call(name, "/v1/check", "POST", RECORD | fields)

    def socket(self, name):
        address = self._url.replace("http", "ws") + "/v1/streams"
        return self._stack.enter_context(connect(address, additional_headers={"x-api-key": f"{name}-key"}))


@pytest.fixture
def keys(serve, tenants, tmp_path):
    review = {"review_db": str(tmp_path / "reviews.db"), "review_sample": 1.0}
    url = serve(tenants=tenants, api_key=Secret("operator-key"), limits=Limits(open_streams=10), **review)
    with ExitStack() as stack:
        yield Keys(url, stack)


def begin(socket, name="a", **options):
    socket.send(json.dumps({"type": "start", "stream": name, "seq": 0, "sources": [SOURCE], **options}))
    socket.send(json.dumps({"type": "delta", "stream": name, "seq": 1, "text": RIGHT + "It opened in 1958"}))


def until(socket, kind):
    while (event := json.loads(socket.recv(PATIENCE)))["type"] != kind:
        pass
    return event


def finish(socket, name="a"):
    socket.send(json.dumps({"type": "end", "stream": name, "seq": 2}))
    done = until(socket, "done")
    return done["reason"] or done["status"]


@pytest.mark.parametrize(
    ("name", "options", "outcome"),
    [
        ("bank", {}, "blocked"),
        ("bank", {"policy": "block"}, "blocked"),
        ("bank", {"policy": "flag"}, "not_allowed"),
        ("bank", {"threshold": 1}, "not_allowed"),
        ("lab", {}, "grounded"),
        ("lab", {"threshold": 0.5, "policy": "block"}, "blocked"),
        ("operator", {}, "flagged"),
    ],
)
def test_a_key_brings_its_policy_and_threshold_to_every_interface(keys, upstream, name, options, outcome):
    reply = keys.check(name, **options)
    assert (reply.json()["error"]["code"] if reply.status_code == 403 else reply.json()["status"]) == outcome

    begin(socket := keys.socket(name), **options)
    assert finish(socket) == outcome

    upstream.streams(*answer_chunks(RIGHT, WRONG), DONE)
    upstream.requests.clear()
    chat = {"model": "m", "messages": [], "stream": True, "groundwire": {"sources": [SOURCE], **options}}
    reply = keys.call(name, "/v1/chat/completions", "POST", chat)
    assert f'"{outcome}"' in reply.text
    assert ("Please call us." in reply.text) == ((name, outcome) == ("bank", "blocked"))
    assert len(upstream.requests) == (outcome != "not_allowed")
    assert not any("-key" in value for _, headers, _ in upstream.requests for value in headers.values())


@pytest.mark.parametrize("options", [{"fail_open": True}, {"mode": "pass_through"}, {"fallback": "Fine."}])
def test_the_proxys_other_options_need_leave_too(keys, options):
    chat = {"model": "m", "messages": [], "groundwire": {"sources": [SOURCE], **options}}
    reply = keys.call("bank", "/v1/chat/completions", "POST", chat)
    assert (reply.status_code, reply.json()["error"]["message"]) == (
        403,
        f"This key may not set `{min(options)}`.",
    )


def test_a_tenant_with_all_of_its_share_open_holds_up_nobody_else(keys):
    socket = keys.socket("bank")
    for name in "abc":
        begin(socket, name)
    assert [(done := until(socket, "done"))["stream"], done["reason"]] == ["c", "overloaded"]
    assert [keys.check(name).status_code for name in ("bank", "next-bank", "lab")] == [429, 429, 200]
    assert finish(socket) == "blocked"
    assert [keys.check("bank").status_code for _ in range(3)] == [200] * 3
    socket.close()
    eventually(lambda: all(row["status"] != "streaming" for row in keys.call("bank", "/v1/recent").json()))
    socket = keys.socket("bank")
    for name in "ab":
        begin(socket, name)
    assert [finish(socket, name) for name in "ab"] == ["blocked"] * 2


def test_a_tenant_sees_and_changes_only_its_own(keys):
    streams = {
        name: keys.check(name, id="same").headers["x-groundwire-stream"]
        for name in ("bank", "lab", "operator")
    }
    begin(socket := keys.socket("lab"), "posing", tenant_name="bank")
    finish(socket, "posing")
    eventually(lambda: keys.call("operator", "/v1/reviews").json()["summary"]["kept"] == 4)
    for name, tenants in (
        ("bank", ["bank"]),
        ("next-bank", ["bank"]),
        ("lab", ["lab", "lab"]),
        ("operator", ["lab", None, "lab", "bank"]),
    ):
        reviews = keys.call(name, "/v1/reviews").json()
        assert [row["tenant"] for row in keys.call(name, "/v1/recent").json()] == tenants
        assert sorted(row["tenant"] for row in reviews["streams"]) == sorted(own or "" for own in tenants)
        assert reviews["summary"]["kept"] == len(tenants)

    banks = f"/v1/reviews/{streams['bank']}"
    assert keys.call("bank", banks, "PUT", {"faithful": False}).is_success
    assert {
        keys.call("lab", banks, way, {"faithful": True}).status_code for way in ("GET", "PUT", "DELETE")
    } == {404}
    assert keys.call("lab", f"/v1/recent?find={streams['bank']}").json() == []
    assert keys.call("lab", f"/v1/reviews?find={streams['bank']}").json()["streams"] == []
    assert keys.call("lab", "/v1/labels").content == b""
    assert keys.call("lab", "/v1/reviews/same", "DELETE").json() == {"deleted": 1}
    assert keys.call("bank", "/v1/labels").json()["faithful"] is False
    paths = ("/v1/recent", "/v1/reviews", "/v1/labels", "/v1/console/caller", banks)
    assert {keys.call("unknown", path).status_code for path in paths} == {401}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "tenant"),
        ('[[tenant]]\nname = "a"\nkey = hush', "not TOML"),
        ('[[tenant]]\nname = "a"\nkey = "hush hush"', "key"),
        ('[[tenant]]\nname = ""\nkey = "hush"', "name"),
        ('[[tenant]]\nname = "a"\nkey = "hush"\npolicey = "block"', "policey"),
        ('[[tenant]]\nname = "a"\nkey = "hush"\nshare = 0', "share"),
        ('[[tenant]]\nname = "a"\nkey = "hush"\n[[tenant]]\nname = "b"\nkey = "hush"', "also another's"),
        ('[[tenant]]\nname = "a"\nkey = "hush-operator"', "GROUNDWIRE_API_KEY"),
    ],
)
def test_a_wrong_file_is_refused_without_showing_a_key(tmp_path, text, message):
    (path := tmp_path / "file.toml").write_text(text)
    with pytest.raises(SettingsError) as raised:
        read_tenants(str(path), "hush-operator")
    said = str(raised.value).replace(str(path), "")
    assert message in said
    assert "hush" not in said


def test_metrics_and_reviews_are_kept_apart_on_ray_serve(tiny, tenants, tmp_path):
    own = {"tenants": tenants, "review_db": tmp_path / "reviews.db", "review_sample": 1}
    with (
        Service(tiny.folder, environment={"GROUNDWIRE_API_KEY": "operator-key"}, **own) as service,
        ExitStack() as stack,
    ):
        keys = Keys(service.url, stack)

        def results(name):
            page = keys.call(name, "/metrics").text
            counts = re.findall(r'^groundwire_results_total{.*tenant="(\w+)".*} ([1-9])', page, re.M)
            series = [line for line in page.splitlines() if not line.startswith("#")]
            return sorted(counts), all(f'tenant="{name}"' in line for line in series)

        for name in ("bank", "lab", "lab", "operator"):
            assert keys.check(name, id=f"of {name}").is_success
        assert results("bank") == ([("bank", "1")], True)
        assert results("lab") == ([("lab", "2")], True)
        assert results("operator") == ([("bank", "1"), ("lab", "2"), ("none", "1")], False)
        assert keys.call("unknown", "/metrics").status_code == 401

        eventually(lambda: keys.call("operator", "/v1/reviews").json()["summary"]["kept"] == 4)
        (row,) = keys.call("bank", "/v1/reviews").json()["streams"]
        label = {"faithful": False, "spans": [{"start": 0, "end": 3}]}
        assert keys.call("bank", f"/v1/reviews/{row['stream']}", "PUT", label).is_success
        assert keys.call("bank", "/v1/labels").json()["id"] == "of bank"
        assert not any(private in service.log for private in ("Traceback", "bridge", "-key"))
