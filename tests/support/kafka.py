"""A real Apache Kafka for the whole session, and topics of its own for each test."""

import os
import socket
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.topics import create_topics
from tests.support.tools import require

_SCRIPT = Path(__file__).parents[2] / "deploy" / "local-kafka.sh"


def free_port(following=0):
    """A free port, with that many free ones after it."""
    while True:
        with ExitStack() as held:
            port = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            try:
                for step in range(following):
                    held.enter_context(socket.create_server(("127.0.0.1", port + step + 1)))
            except (OSError, OverflowError):
                continue
            return port


class Broker:
    def __init__(self, folder, properties="", port=None):
        self.port = port or free_port(following=1)
        self.address = f"127.0.0.1:{self.port}"
        self._folder = folder
        (folder / "broker.properties").write_text(properties)

    def start(self):
        environment = {
            **os.environ,
            "KAFKA_DATA": str(self._folder / "data"),
            "KAFKA_PROPERTIES": str(self._folder / "broker.properties"),
        }
        self._process = subprocess.Popen(
            [_SCRIPT, str(self.port)], env=environment, stdout=subprocess.PIPE, text=True
        )
        assert any("listening" in line for line in self._process.stdout), "Kafka did not start"

    def stop(self):
        self._process.terminate()
        self._process.communicate(timeout=120)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def connection(self, partitions=4):
        """Three new topics."""
        name = uuid.uuid4().hex[:8]
        connection = Connection(self.address, f"{name}.answers", f"{name}.verdicts", f"{name}.rejected")
        create_topics(connection, partitions)
        return connection


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    require("java")
    require("mvn")
    with Broker(tmp_path_factory.mktemp("kafka")) as broker:
        yield broker


@pytest.fixture
def connection(kafka):
    return kafka.connection()
