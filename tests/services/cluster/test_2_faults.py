"""Faults with streams in mid-answer. After each, readers have what an undisturbed run gives."""

from kafka import KafkaAdminClient

from benchmarks.rigs.service import assert_sound, group_members, new_name, wait_until, wait_until_gone
from groundwire.streaming.events import Done, Verdict
from groundwire.streaming.files.records import record_events

IMPATIENT = {"detector_seconds": 15, "detector_attempts": 1}  # sooner than Serve replaces a hung replica


def wait_for_analyzers(deployment, count):
    wait_until(lambda: group_members(deployment.connection) == count, f"{count} Analyzers own partitions", 1)


def test_an_analyzer_and_a_detector_are_killed(service, converse):
    conversation = converse()
    for replica in service.replicas("Analyzer"):
        replica.kill()
    conversation.send_part()
    converse().finish()
    for replica in service.replicas("Entailment"):
        replica.kill()
    conversation.finish()


def test_analyzers_scale_up_and_down_with_open_streams(service, deployment, converse):
    staying, crowd = converse(), converse(copies=6)
    wait_for_analyzers(deployment, 2)
    staying.send_part()
    crowd.finish()
    wait_for_analyzers(deployment, 1)
    staying.finish()
    wait_until(lambda: len(service.replicas("Analyzer")) == 1, "the second replica has gone")


def test_the_broker_restarts_and_a_service_that_starts_meanwhile_waits(service, deployment, kafka, converse):
    conversation, analyzers = converse(), service.replicas("Analyzer")
    conversation.send_part()
    kafka.stop()
    try:
        late = deployment.start(wait=False, **IMPATIENT)
        late.wait_for_log("waiting for Kafka: ")
        for each in (service, late):
            assert each.wait_for_readyz(503)["error"]["type"] == "server_error"
    finally:
        kafka.start()
    late.wait_until_ready()
    conversation.finish()
    assert service.replicas("Analyzer") == analyzers
    for each in (service, late):
        each.wait_for_readyz(200)


def test_two_clusters_share_the_group_and_the_first_drains(service, deployment, converse):
    conversation = converse()
    if not any(other.running for other in deployment.started if other is not service):
        deployment.start(**IMPATIENT)
    wait_for_analyzers(deployment, 2)
    conversation.send_part()
    processes = service.processes
    assert service.terminate() == 0
    conversation.finish()
    assert deployment.password not in service.log
    wait_until_gone(processes)


def test_a_detector_hangs_and_then_the_whole_service_is_killed(deployment, traffic, converse, answers):
    service, name = deployment.service(**IMPATIENT), new_name()
    conversation = converse()
    events = list(record_events(answers[1][0], name, chunk=5))
    half = len(events) // 2
    traffic.send(events[:half])
    traffic.wait_for(Verdict, [name])
    converse().finish()  # by its end, the sentences sent before it are judged too

    (detector,) = service.replicas("Entailment")
    detector.suspend()
    traffic.send(events[half:])
    traffic.wait_for(Done, [name])
    assert (traffic.events[name][-1].status, traffic.events[name][-1].reason) == (
        "unverified",
        "detector_down",
    )

    # The open streams hold the commit back, so a service with a sound detector reads that stream again.
    processes = service.processes
    service.process.kill()
    wait_until_gone(processes)
    conversation.send_part()
    deployment.start()
    conversation.finish()
    assert_sound(traffic.events[name])


def test_it_is_not_ready_once_its_topics_are_gone(service, deployment):
    """Last, as the others need those topics."""
    service.wait_for_readyz(200)
    connection = deployment.connection
    with KafkaAdminClient(**connection.client_options()) as admin:
        admin.delete_topics([connection.answers_topic, connection.verdicts_topic])
    assert service.wait_for_readyz(503)["error"]["code"] == "not_ready"
