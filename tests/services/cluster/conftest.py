"""One `groundwire serve` at a time, kept from test to test, as each takes long to start."""

import pytest

from benchmarks.rigs.service import Service, Traffic, assert_sound, first_of_each, new_name
from groundwire.streaming.client.interleaving import interleave
from groundwire.streaming.events import Done, Verdict
from groundwire.streaming.files.records import Record, record_events
from tests.support.streams import assert_same, exact_engine, run

SCALING = {
    "analyzer_max_replicas": 2,
    "analyzer_target_streams": 40,
    "upscale_seconds": 1,
    "downscale_seconds": 3,
    "idle_seconds": 1000,
    "precision": "exact",
}


class Deployment:
    """Its services reach the broker with TLS and SCRAM."""

    def __init__(self, bundle, kafka):
        self._bundle, self.connection = bundle, kafka.connection()
        secure, self.password = kafka.secure_settings()
        self._settings = SCALING | secure
        self.started = []

    def start(self, wait=True, **settings):
        secret = {"GROUNDWIRE_KAFKA_PASSWORD": self.password}
        self.started.append(
            Service(
                self._bundle.folder,
                self.connection,
                environment=secret,
                wait=wait,
                **self._settings,
                **settings,
            )
        )
        return self.started[-1]

    def service(self, **settings):
        """The running service, if it has these settings."""
        for service in self.started:
            if service.running and service.settings == self._settings | settings:
                return service
            service.kill()
        return self.start(**settings)


@pytest.fixture(scope="package")
def deployment(kafka, tiny):
    deployment = Deployment(tiny, kafka)
    yield deployment
    for service in deployment.started:
        service.close()


@pytest.fixture
def service(deployment):
    return deployment.service()


@pytest.fixture
def traffic(deployment):
    with Traffic(deployment.connection) as traffic:
        yield traffic


@pytest.fixture(scope="package")
def answers(cases, tiny):
    """Each is a record, its options, and its events in an engine that nothing disturbs."""
    engine, found = exact_engine(tiny), []
    for number, case in enumerate(cases.values()):
        record = Record(sources=case["sources"], answer="\n\n".join([case["answer"]] * 4))
        options = {"chunk": 5, "policy": "flag" if number % 3 else "block"}
        found.append((record, options, run(engine, list(record_events(record, new_name(), **options)))[0]))
    return found


class Conversation:
    """Interleaved answers, of which the first part is sent and has verdicts."""

    def __init__(self, traffic, answers):
        self._traffic = traffic
        self._expected = {new_name(): answer for answer in answers}
        self._unsent = [
            list(record_events(record, name, **options))
            for name, (record, options, _) in self._expected.items()
        ]
        self.names = list(self._expected)
        self.send_part()
        traffic.wait_for(Verdict | Done, self.names)

    def send_part(self, share=0.4):
        parts = [events[: int(share * len(events))] for events in self._unsent]
        self._unsent = [events[len(part) :] for events, part in zip(self._unsent, parts, strict=True)]
        self._traffic.send(interleave(map(iter, parts), len(parts)))

    def finish(self):
        self.send_part(1)
        self._traffic.wait_for(Done, self.names)
        for name, (_, _, undisturbed) in self._expected.items():
            assert_same(first_of_each(self._traffic.events[name]), undisturbed)
            assert_sound(self._traffic.events[name])


@pytest.fixture
def converse(traffic, answers):
    return lambda copies=1: Conversation(traffic, answers * copies)
