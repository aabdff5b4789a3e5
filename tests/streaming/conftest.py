import pytest

from benchmarks.rigs.scripted import scripted_transport
from groundwire.streaming.client.client import Client


@pytest.fixture
def transport():
    transport = scripted_transport("1958")
    yield transport
    transport.close()


@pytest.fixture
def client(transport):
    return Client(transport, timeout=60)
