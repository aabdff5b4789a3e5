"""One broker for the whole session, and topics of its own for each test."""

import time

import pytest
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource

from benchmarks.rigs.broker import Broker
from benchmarks.rigs.scripted import ScriptedDetector
from benchmarks.rigs.service import wait_until
from tests.support.tools import require


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    require("java")
    require("mvn")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def connection(kafka):
    return kafka.connection()


class PacedDetector(ScriptedDetector):
    """A few words at each step, so that a long answer is still being judged when a test acts."""

    step_tokens = 8

    def run(self, grants):
        time.sleep(0.02)
        return super().run(grants)


def topic_shapes(connection):
    """Each distinct count of replicas, `min.insync.replicas` and `retention.ms`, as the broker has them."""
    topics = [connection.answers_topic, connection.verdicts_topic, connection.rejected_topic]
    names = ["min.insync.replicas", "retention.ms"]
    with KafkaAdminClient(**connection.client_options()) as admin:
        asked = [ConfigResource("TOPIC", topic, names) for topic in topics]

        def shapes():
            configs, found = (
                admin.describe_configs(asked, config_filter="all")["topic"],
                admin.describe_topics(topics),
            )
            return all(configs[topic["name"]] and topic["partitions"] for topic in found) and {
                (len(partition["replica_nodes"]), *(configs[topic["name"]][name]["value"] for name in names))
                for topic in found
                for partition in topic["partitions"]
            }

        return wait_until(shapes, "the broker that is asked has heard of the topics")
