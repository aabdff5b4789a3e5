"""One broker for the whole session, and topics of its own for each test."""

import pytest

from benchmarks.rigs.broker import Broker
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
