"""The main job, on a real broker and real Ray Serve."""

import json
import subprocess
from urllib.request import Request, urlopen

import grpc
import psutil
import pytest

from benchmarks.rigs.service import GROUNDWIRE, as_options, first_of_each, new_name, topic_settings
from groundwire.streaming.events import Done
from groundwire.streaming.files.records import record_events, summarize
from tests.support.tools import require

TRACEPARENT = b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


def groundwire(connection, *arguments):
    command = [GROUNDWIRE, *arguments, *as_options(topic_settings(connection))]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def test_verdicts_come_before_answers_end_and_equal_the_embedded_engines(service, converse):
    converse().finish()


def test_trace_context_comes_back_and_other_headers_do_not(service, traffic, answers):
    name = new_name()
    traffic.send(record_events(answers[1][0], name), headers=[("traceparent", TRACEPARENT), ("cookie", b"x")])
    traffic.wait_for(Done, [name])
    assert {tuple(record.headers) for record in traffic.records[name]} == {(("traceparent", TRACEPARENT),)}


def test_send_names_bad_lines_and_tail_and_kcat_read_the_verdicts(
    service, deployment, traffic, cases, tmp_path
):
    kcat, connection = require("kcat"), deployment.connection
    first, second = list(cases.values())[:2]
    huge = {"id": "huge", "sources": ["word " * 250_000], "answer": "No."}
    lines = [json.dumps(first), "{broken", json.dumps(first), json.dumps(huge), json.dumps(second)]
    (tmp_path / "answers.jsonl").write_text("\n".join(lines))

    sent = groundwire(connection, "send", str(tmp_path / "answers.jsonl"), "--rate=0")
    assert sent.returncode == 2
    for message in ("line 2: not JSON", "line 3: an earlier", "line 4: its sources take", "Sent 2 answers"):
        assert message in sent.stderr
    traffic.wait_for(Done, [first["id"], second["id"]])

    tailed = groundwire(connection, "tail", "--from-beginning", "--no-follow").stdout
    read = subprocess.check_output([kcat, "-Ceq", "-b", connection.address, "-t", connection.verdicts_topic])
    for output in (tailed, read):
        events = [event for event in map(json.loads, output.splitlines()) if event["stream"] == first["id"]]
        assert events == [json.loads(record.value) for record in traffic.records[first["id"]]]


def test_http_is_served_over_kafka(service, answers):
    record, _, undisturbed = answers[1]
    body = json.dumps({"sources": record.sources, "answer": record.answer}).encode()
    with urlopen(Request(f"{service.url}/v1/check", body, {"content-type": "application/json"})) as response:
        result = json.load(response)
    expected = summarize(None, first_of_each(undisturbed))
    assert (result["status"], len(result["spans"])) == (expected.status, len(expected.spans))
    assert urlopen(f"{service.url}/readyz").status == 200


def test_ray_refuses_a_call_without_its_token(service):
    (gcs,) = (process for process in service.processes if process.name() == "gcs_server")
    (replica,) = service.replicas("Entailment")
    calls = [
        (gcs, "/ray.rpc.NodeInfoGcsService/GetAllNodeInfo"),
        (replica, "/ray.rpc.CoreWorkerService/GetCoreWorkerStats"),
        (replica, "/ray.serve.ASGIService/HandleRequest"),
    ]
    for process, method in calls:
        codes = set()
        for port in {c.laddr.port for c in process.net_connections() if c.status == psutil.CONN_LISTEN}:
            with (
                grpc.insecure_channel(f"127.0.0.1:{port}") as channel,
                pytest.raises(grpc.RpcError) as refused,
            ):
                channel.unary_unary(method)(b"", timeout=30)
            codes.add(refused.value.code())
        assert codes - {grpc.StatusCode.UNIMPLEMENTED} == {grpc.StatusCode.UNAUTHENTICATED}, method
