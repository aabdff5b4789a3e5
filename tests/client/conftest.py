import pytest

from groundwire.streaming.client.client import Client
from tests.support.scripted import scripted_transport


@pytest.fixture
def transport():
    transport = scripted_transport("1958")
    yield transport
    transport.close()


@pytest.fixture
def client(transport):
    return Client(transport, timeout=60)
