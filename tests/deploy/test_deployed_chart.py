"""The chart's Serve config and environment on local Ray, with Kafka, an OTLP receiver and Prometheus."""

import json
import re
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
import yaml
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.trace.v1.trace_pb2 import Span
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rigs.broker import free_port
from benchmarks.rigs.observed import tracing_with
from benchmarks.rigs.otlp import Receiver, attributes_of
from benchmarks.rigs.service import (
    PATIENCE,
    Service,
    Traffic,
    group_members,
    group_of,
    new_name,
    topic_settings,
    wait_until,
)
from groundwire.streaming.client.client import Client
from groundwire.streaming.client.kafka import KafkaTransport
from groundwire.streaming.events import Done, Verdict
from groundwire.streaming.files.records import Record, record_events
from tests.support.chart import Rendered
from tests.support.http import FakeUpstream, judgement
from tests.support.tools import require

DEPLOY = Path(__file__).parents[2] / "deploy"
KEY, JUDGE_KEY = "a-key-for-this-test", "a-key-for-the-judge"
TENANTS = """
[[tenant]]
name = "shop"
key = "a-key-for-the-shop"
policy = "block"
threshold = 1e-9

[[tenant]]
name = "clinic"
key = "a-key-for-the-clinic"
"""
QUESTION, SOURCE = (
    "When did Quorvale bridge open?",
    "The Zanthorp bridge opened in 1932 and is 503 metres long.",
)
ANSWER = "The Brimwick bridge opened in 1958. It is 503 metres long."
PRIVATE = re.compile("Quorvale|Zanthorp|Brimwick|a-key-for")
FLAG_ALL = 1e-9  # as the tiny bundle's scores are random


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module")
def topics(kafka):
    return kafka.connection()


@pytest.fixture(scope="module")
def judge():
    """It finds fault with both sentences of the answer."""
    with FakeUpstream() as judge:
        judge.responds(judgement("contradicted", wrong=["1958", "503"]))
        yield judge


@pytest.fixture(scope="module")
def service(topics, tiny, receiver, judge, tmp_path_factory):
    settings = topic_settings(topics) | {"group": group_of(topics), "judge_share": 1}
    values = {
        "kafka": {"brokers": settings.pop("kafka")},
        "settings": settings,
        "model": {"bundle": str(tiny.folder)},
        "deployments": {"analyzer": {"minReplicas": 2}},
        "otlp": {"endpoint": receiver.url},
        "judge": {"url": judge.url, "model": "wise", "apiKey": {"existingSecret": "groundwire"}},
        "tenants": {"existingSecret": "groundwire"},
        "review": {"enabled": True},
    }
    chart, config = Rendered("cpu", values), tmp_path_factory.mktemp("chart") / "serve.yaml"
    text = chart.service["spec"]["serveConfigV2"]
    for name in ("tenants", "review_db"):  # on a pod's volumes
        text = text.replace(chart.args[name], str(config.with_name(name)))
    config.write_text(text)
    config.with_name("tenants").write_text(TENANTS)
    environment = chart.environment("cpu", {"groundwire": {"api-key": KEY, "judge-api-key": JUDGE_KEY}})
    del environment["HOME"], environment["HF_HUB_CACHE"]  # a pod's volumes
    soon = ("OTEL_BSP_SCHEDULE_DELAY", "OTEL_BLRP_SCHEDULE_DELAY", "OTEL_METRIC_EXPORT_INTERVAL")
    launcher = [sys.executable, Path(__file__).with_name("run_serve_config.py"), config]
    with Service(
        tiny.folder, launcher=launcher, environment=environment | dict.fromkeys(soon, "1000")
    ) as service:
        wait_until(lambda: group_members(topics) == 2, "both Analyzers own partitions", pause=1)
        yield service


@pytest.fixture(scope="module")
def web(service):
    with httpx2.Client(
        base_url=service.url, headers={"authorization": f"Bearer {KEY}"}, timeout=PATIENCE
    ) as web:
        yield web


@pytest.fixture(scope="module")
def traffic(topics):
    with Traffic(topics) as traffic:
        yield traffic


def send_answers(traffic, count, sources=(SOURCE,), **options):
    record, names = (
        Record(question=QUESTION, sources=list(sources), answer=ANSWER),
        [new_name() for _ in range(count)],
    )
    for name in names:
        traffic.send(record_events(record, name, chunk=8, threshold=FLAG_ALL), **options)
    traffic.wait_for(Done, names)
    return names


def whole_trace(receiver, trace_id, last_spans):
    """Waits for that many spans of each name, and for every parent."""

    def whole():
        found = [span for span in receiver.spans() if span.item.trace_id.hex() == trace_id]
        ids = {span.item.span_id for span in found}
        orphans = [span for span in found if span.item.parent_span_id not in ids]
        return (
            Counter(span.item.name for span in found) >= Counter(last_spans) and len(orphans) == 1 and found
        )

    return wait_until(whole, "the trace has arrived")


def test_it_scores_a_stream_from_kafka(service, web, traffic):
    (name,) = send_answers(traffic, 1)
    verdicts = [event for event in traffic.events[name] if isinstance(event, Verdict)]
    assert [verdict.end for verdict in verdicts] == [ANSWER.index(" It"), len(ANSWER)]
    assert traffic.events[name][-1].status == "flagged"
    for probe in ("/readyz", "/-/healthz"):
        assert httpx2.get(service.url + probe, timeout=PATIENCE).status_code == 200
    assert httpx2.get(f"{service.url}/metrics", timeout=PATIENCE).status_code == 401


def test_the_judge_is_asked_with_its_secret(service, traffic, judge):
    (name,) = send_answers(traffic, 1)
    spans = [
        span.text for event in traffic.events[name] if isinstance(event, Verdict) for span in event.spans
    ]
    assert spans == ["1958", "503"]
    assert {headers["authorization"] for _, headers, _ in judge.requests} == {f"Bearer {JUDGE_KEY}"}


def test_each_tenant_has_its_own_policy_reviews_and_metrics(web, traffic):
    def as_tenant(name, path, body=None):
        headers = {"authorization": f"Bearer a-key-for-the-{name}"}
        return web.request("POST" if body else "GET", path, json=body, headers=headers)

    def kept(reply):
        return {row["id"] for row in reply.json()["streams"]}

    record = {"sources": [SOURCE], "answer": ANSWER}
    assert as_tenant("shop", "/v1/check", record | {"id": "order"}).json()["status"] == "blocked"
    assert as_tenant("clinic", "/v1/check", record | {"id": "visit"}).json()["status"] == "flagged"
    assert as_tenant("shop", "/v1/check", record | {"policy": "flag"}).status_code == 403
    assert as_tenant("stranger", "/v1/check", record).status_code == 401
    (produced,) = send_answers(traffic, 1)
    wait_until(lambda: kept(web.get("/v1/reviews")) >= {"order", "visit", produced}, "all three are kept")
    assert [kept(as_tenant(name, "/v1/reviews")) for name in ("shop", "clinic")] == [{"order"}, {"visit"}]
    samples = [
        own for f in text_string_to_metric_families(as_tenant("shop", "/metrics").text) for own in f.samples
    ]
    assert {own.labels["tenant"] for own in samples} == {"shop"}
    results = [own for own in samples if own.name == "groundwire_results_total" and own.value]
    assert [(own.labels["status"], own.value) for own in results] == [("blocked", 1)]


def test_one_trace_runs_from_the_chat_product_through_every_deployment_and_back(service, topics, receiver):
    provider = TracerProvider(resource=Resource({"service.name": "chat", "service.instance.id": "1"}))
    provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{receiver.url}/v1/traces")))
    with (
        tracing_with(provider) as tracer,
        closing(Client(KafkaTransport(topics), timeout=PATIENCE)) as client,
        tracer.start_as_current_span("chat") as chat,
    ):
        # New sources, as those in the cache are not read.
        assert client.check(ANSWER, [SOURCE, new_name()], QUESTION, threshold=FLAG_ALL).status == "flagged"
    trace_id, answers, verdicts = f"{chat.context.trace_id:032x}", topics.answers_topic, topics.verdicts_topic
    last = {f"process {verdicts}": 3, "score entailment": 2, "score aligner": 2, f"process {answers}": 1}
    spans = whole_trace(receiver, trace_id, last)

    names = {span.item.span_id: span.item.name for span in spans}
    analyzer = "groundwire-analyzer"
    assert {(names.get(span.item.parent_span_id), span.item.name, span.service) for span in spans} == {
        (None, "chat", "chat"),
        ("chat", f"send {answers}", "chat"),
        (f"send {answers}", f"process {answers}", analyzer),
        *(
            (f"process {answers}", child, analyzer)
            for child in (
                "wait in Kafka",
                "wait for admission",
                "read sources",
                "sentence",
                f"send {verdicts}",
            )
        ),
        *(
            ("sentence", child, analyzer)
            for child in (
                "wait in Kafka",
                "call entailment",
                "call aligner",
                "call judge",
                f"send {verdicts}",
            )
        ),
        *((f"call {role}", f"score {role}", f"groundwire-{role}") for role in ("entailment", "aligner")),
        *((f"score {role}", f"batch {role}", f"groundwire-{role}") for role in ("entailment", "aligner")),
        (f"send {verdicts}", f"process {verdicts}", "chat"),
    }
    assert Counter(names.values())["sentence"] == 2

    by_name = {span.item.name: span.item for span in spans}
    sent, taken = by_name[f"send {answers}"], by_name[f"process {answers}"]
    assert (sent.kind, taken.kind) == (Span.SPAN_KIND_PRODUCER, Span.SPAN_KIND_CONSUMER)
    for shared in (
        "system",
        "destination.name",
        "destination.partition.id",
        "kafka.offset",
        "kafka.message.key",
    ):
        assert attributes_of(sent)[f"messaging.{shared}"] == attributes_of(taken)[f"messaging.{shared}"]
    assert [event.name for event in taken.events] == ["gen_ai.evaluation.result"]

    ((*_, event),) = wait_until(
        lambda: [event for event in receiver.events() if event.item.trace_id.hex() == trace_id],
        "the event is in",
    )
    assert event.event_name == "gen_ai.evaluation.result"
    assert attributes_of(event)["gen_ai.evaluation.score.label"] == "flagged"
    (line,) = wait_until(
        lambda: [line for line in service.log.splitlines() if trace_id in line], "it is logged"
    )
    assert json.loads(line).items() >= {
        ("stream", attributes_of(taken)["groundwire.stream"]),
        ("trace_id", trace_id),
        ("status", "flagged"),
        ("deployment", "Analyzer"),
    }


def test_an_http_caller_s_traceparent_is_followed(web, topics, receiver):
    trace_id = "4bf92f3577b34da6a3ce929d0e0e4736"
    headers = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-01"}
    web.post("/v1/check", json={"sources": [SOURCE], "answer": ANSWER}, headers=headers).raise_for_status()
    spans = whole_trace(receiver, trace_id, {"POST /v1/check": 1, "score entailment": 2, "score aligner": 2})
    assert len({span.service for span in spans}) == 4


def test_metrics_cover_every_replica_with_bounded_labels(web, traffic, receiver):
    def samples():
        families = list(text_string_to_metric_families(web.get("/metrics").text))
        assert len({family.name for family in families}) == len(families)
        return [sample for family in families for sample in family.samples]

    def total(name, among):
        return sum(sample.value for sample in among if sample.name == name)

    before = samples()
    send_answers(traffic, 12)
    after = samples()
    for name, more in (("groundwire_results_total", 12), ("groundwire_verdict_lag_seconds_count", 24)):
        assert total(name, after) - total(name, before) == more
    assert total("groundwire_streams_open", after) == 0
    assert total("groundwire_partitions", after) == 4
    assert len({s.labels["replica"] for s in after if s.name == "groundwire_consumer_lag"}) == 2
    running = {s.labels["deployment"]: s.value for s in after if s.name == "groundwire_replicas"}
    assert running == {"Analyzer": 2, "Entailment": 1, "Aligner": 1, "Ingress": 1, "Judge": 1, "Review": 1}
    labels = {label for sample in after if sample.name.startswith("groundwire") for label in sample.labels}
    assert labels == {
        "deployment",
        "replica",
        "le",
        "status",
        "reason",
        "cause",
        "kind",
        "detector",
        "outcome",
        "tenant",
    }

    def exporting():
        return {metric.instance for metric in receiver.metrics() if metric.item.name == "groundwire.results"}

    wait_until(lambda: len(exporting()) == 2, "both Analyzers export over OTLP")


@pytest.fixture
def prometheus(service, tmp_path):
    config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
    (tmp_path / "key").write_text(KEY)
    config["global"] = {"scrape_interval": "2s", "evaluation_interval": "2s"}
    config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["authorization"]["credentials_file"] = str(tmp_path / "key")
    config["scrape_configs"][0]["static_configs"] = [{"targets": [f"127.0.0.1:{service.port}"]}]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [require("prometheus"), f"--web.listen-address={address}"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("ready to receive" in line for line in process.stderr), "Prometheus did not start"
            with httpx2.Client(base_url=f"http://{address}/api/v1", timeout=PATIENCE) as api:
                yield lambda path, **query: api.get(path, params=query).raise_for_status().json()["data"]
        finally:
            process.terminate()


def shipped_queries():
    dashboard = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield target["expr"].replace("$job", "groundwire").replace("$__rate_interval", "5m")
    yield re.fullmatch(r"label_values\((\w+), job\)", dashboard["templating"]["list"][1]["query"])[1]
    (group,) = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yaml").read_text())["groups"]
    for rule in group["rules"]:
        yield re.fullmatch(r"(.*) [<>] [\d.]+\s*", rule["expr"], re.DOTALL)[1]


def test_every_query_of_the_dashboard_and_the_alerts_has_data(prometheus, web, traffic):
    def values(query):
        return [
            row["value"][1] for row in prometheus("query", query=query)["result"] if row["value"][1] != "NaN"
        ]

    def make_traffic():
        send_answers(traffic, 4, [SOURCE, new_name()])
        web.post("/v1/check", json={"sources": [SOURCE], "answer": ANSWER}).raise_for_status()

    make_traffic()
    wait_until(lambda: values("groundwire_results_total"), "the first scrape")
    make_traffic()
    send_answers(traffic, 1, sources=[])
    traffic.send_bytes(b"Brimwick is not JSON", b"nobody")
    alerts = wait_until(
        lambda: [a for a in prometheus("alerts")["alerts"] if a["labels"]["alertname"].endswith("Rejected")],
        "the rejected record raises its alert",
    )
    assert alerts[0]["annotations"]["summary"] == "Records are being rejected as malformed_event."
    assert [query for query in shipped_queries() if not values(query)] == []
    assert values('http_server_request_duration_seconds_count{http_response_status_code="200"}')
    assert {rule["health"] for rule in prometheus("rules")["groups"][0]["rules"]} == {"ok"}
    assert [a for a in prometheus("alerts")["alerts"] if a["labels"]["severity"] == "critical"] == []


def test_nothing_exported_or_logged_holds_text_or_the_key(service, web, traffic, receiver):
    """Last, as it stops the service."""
    (name,) = send_answers(traffic, 1)
    page = web.get("/metrics").text
    assert service.terminate() == 0
    exported = b"".join(request.SerializeToString() for request in receiver.requests).decode("latin-1")
    assert name in exported and name in service.log
    assert PRIVATE.findall(exported + page + service.log) == []
