import json
from contextlib import closing

import httpx2
import pytest

from benchmarks.rigs.scripted import scripted_transport
from groundwire.detectors.training.data.labelled_files import read_labelled
from groundwire.services.http.app import create_app
from groundwire.services.settings import Settings
from groundwire.streaming.client.errors import TransportError
from tests.support.http import AFTER, DONE, PATIENCE, RIGHT, SOURCE, WRONG, answer_chunks, eventually, running


@pytest.fixture
def web(serve, tmp_path):
    url = serve(review_db=str(tmp_path / "reviews.db"), review_sample=1.0)
    with httpx2.Client(base_url=url, timeout=PATIENCE) as client:
        yield client


def keep(web, answer, **fields):
    """The address of the kept stream."""
    reply = web.post("/v1/check", json={"sources": [SOURCE], "answer": answer, **fields})
    address = f"/v1/reviews/{reply.headers['x-groundwire-stream']}"
    eventually(lambda: web.get(address).is_success)
    return address


def test_from_a_check_to_labels_that_training_reads(web, tmp_path):
    flagged = keep(web, "🌉 " + WRONG, id="ticket-1", question="When?", offsets="utf8")
    grounded, unverified = keep(web, RIGHT + AFTER, id=2), keep(web, AFTER, sources=[], id="3")
    keep(web, WRONG, id="never labelled")
    reply = web.get(flagged)
    assert reply.headers["cache-control"] == "no-store"
    found = reply.json()
    assert [(span["start"], span["end"]) for span in found["spans"]] == [(15, 19)]
    assert found["evidence"] == [{"id": "0", "text": SOURCE}]
    assert found["turns"] == [{"by_user": True, "text": "When?"}]

    web.put(flagged, json={"faithful": False, "spans": [{"start": 12, "end": 19, "type": "contradicted"}]})
    assert web.get(unverified).json()["record"]["answer"] == AFTER  # though it ended at its `start`
    web.put(unverified, json={"faithful": False})
    summary = web.put(grounded, json={"faithful": False}).json()["summary"]
    assert (summary["precision"], summary["miss_rate"]) == (1, pytest.approx(1 / 3))
    assert web.put(grounded, json={"faithful": True}).json()["summary"]["miss_rate"] == 0
    assert [row["id"] for row in web.get("/v1/reviews?show=unlabelled").json()["streams"]] == [
        "never labelled"
    ]

    (tmp_path / "labels.jsonl").write_bytes(web.get("/v1/labels").content)
    skipped = []
    read = read_labelled([tmp_path / "labels.jsonl"], "train", skipped.append)
    assert [(own.answer, own.faithful, own.weight) for own in read] == [
        ("🌉 " + WRONG, False, 2),
        (RIGHT + AFTER, True, 1),
    ]
    assert ["no sources to learn from" in str(problem) for problem in skipped] == [True]


def test_a_label_can_be_taken_back_and_a_wrong_one_changes_nothing(web):
    address = keep(web, WRONG)
    spans = [{"start": 3, "end": 9, "type": "unsupported"}]
    web.put(address, json={"faithful": False, "spans": spans})
    for label in (
        {},
        {"faithful": "no"},
        {"faithfull": False},
        {"faithful": True, "spans": spans},
        {"faithful": False, "spans": [{"start": 3, "end": 99}]},
        {"faithful": False, "spans": [{"start": 3, "end": 3}]},
        [],
    ):
        assert web.put(address, json=label).status_code == 400, label
    assert [web.get(address).json()[name] for name in ("faithful", "fixed")] == [False, spans]
    web.put(address, json={"faithful": None})
    assert [web.get(address).json()[name] for name in ("faithful", "fixed")] == [None, None]
    assert web.get("/v1/labels").content == b""
    assert [web.get(f"/v1/reviews?{query}").status_code for query in ("show=x", "before=-1")] == [400, 400]
    assert web.put("/v1/reviews/unknown", json={"faithful": True}).status_code == 404


def test_deletion_by_the_callers_id_leaves_no_text(web, tmp_path):
    addresses = [keep(web, f"A zebra. {answer}", id="user 7/ticket?1") for answer in (RIGHT, WRONG)]
    assert b"zebra" in (tmp_path / "reviews.db").read_bytes()
    assert web.delete("/v1/reviews/user%207%2Fticket%3F1").json() == {"deleted": 2}
    assert {web.request(method, own).status_code for own in addresses for method in ("GET", "DELETE")} == {
        404
    }
    assert not any(b"zebra" in file.read_bytes() for file in tmp_path.iterdir())


def test_half_a_surrogate_pair_is_kept_without_harm(web):
    record = {
        "id": "\ud83c",
        "sources": [SOURCE + "\ud83c"],
        "question": "\ud83c",
        "answer": WRONG + "\ud83c",
    }
    address = (
        "/v1/reviews/" + web.post("/v1/check", content=json.dumps(record)).headers["x-groundwire-stream"]
    )
    eventually(lambda: web.put(address, json={"faithful": False}).is_success)
    assert web.get("/v1/labels").json()["answer"] == WRONG + "\ufffd"


def test_a_proxied_conversation_is_kept_with_its_messages(web, upstream):
    upstream.streams(*answer_chunks(RIGHT, WRONG), DONE)
    messages = [{"role": "system", "content": SOURCE}, {"role": "user", "content": "When?"}]
    web.post("/v1/chat/completions", json={"model": "m", "messages": messages, "stream": True})
    (row,) = eventually(lambda: web.get("/v1/reviews").json()["streams"])
    found = web.get(f"/v1/reviews/{row['stream']}").json()
    assert (found["status"], found["record"]["answer"]) == ("flagged", RIGHT + WRONG)
    assert found["evidence"] == [{"id": "messages[0]", "text": SOURCE}]


def test_without_the_option_no_text_is_kept(serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with httpx2.Client(base_url=serve(), timeout=PATIENCE) as web:
        stream = web.post("/v1/check", json={"sources": [SOURCE], "answer": WRONG}).headers[
            "x-groundwire-stream"
        ]
        for path in ("/v1/reviews", f"/v1/reviews/{stream}", "/v1/labels"):
            assert (web.get(path).status_code, web.get(path).json()["error"]["code"]) == (404, "no_review")
        assert not any(word in web.get("/v1/recent").text for word in ("bridge", "opened"))
    assert not list(tmp_path.iterdir())


def test_checks_go_on_while_the_database_is_down():
    async def down(*_):
        raise TransportError("down")

    with (
        closing(scripted_transport("1958")) as transport,
        running(create_app(transport, Settings(), lambda: True, down)) as url,
        httpx2.Client(base_url=url, timeout=PATIENCE) as web,
    ):
        assert (
            web.post("/v1/check", json={"sources": [SOURCE], "answer": WRONG}).json()["status"] == "flagged"
        )
        reply = web.get("/v1/reviews")
    assert (reply.status_code, reply.json()["error"]["message"]) == (
        503,
        "The review database cannot be reached.",
    )
