from contextlib import ExitStack, closing

import pytest
from openai import OpenAI

from benchmarks.rigs.scripted import scripted_transport
from groundwire.services.http.app import create_app
from groundwire.services.review.keeper import Keeper
from groundwire.services.settings import Settings
from tests.support.apis import Chat, Messages, Responses
from tests.support.http import PATIENCE, FakeUpstream, running


@pytest.fixture(scope="module")
def upstream():
    with FakeUpstream() as server:
        yield server


def _start(stack, llm, transport=None, ready=lambda: True, **settings):
    transport = stack.enter_context(closing(transport or scripted_transport("1958", "3.5")))
    settings = Settings(**{"upstream": llm.url, **settings})
    reviews = stack.enter_context(closing(Keeper(settings))).call if settings.review_db else None
    return stack.enter_context(running(create_app(transport, settings, ready, reviews)))


@pytest.fixture
def serve(upstream):
    """Starts an app with the given transport and settings, and returns its URL. It flags "1958" and "3.5"."""
    with ExitStack() as stack:
        yield lambda *transport, **settings: _start(stack, upstream, *transport, **settings)


@pytest.fixture(scope="module")
def url(upstream):
    with ExitStack() as stack:
        yield _start(stack, upstream)


@pytest.fixture(scope="module")
def sdk(url):
    with OpenAI(base_url=f"{url}/v1", api_key="caller-key", max_retries=0, timeout=PATIENCE) as client:
        yield client


class SilentTransport:
    """A service that takes events and never answers."""

    def __init__(self):
        self.sent, self.listeners = [], {}
        self.send, self.listen = self.sent.append, self.listeners.__setitem__

    def forget(self, stream):
        self.listeners.pop(stream, None)

    def close(self):
        pass


@pytest.fixture
def silent():
    return SilentTransport()


@pytest.fixture(params=[Chat(), Responses(), Messages()], ids=lambda api: type(api).__name__)
def api(request):
    return request.param


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param
