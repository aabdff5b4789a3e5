"""Waits for Kafka or the model hub at start-up. Serve would give up for good on a replica that raised."""

import logging
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

import httpx2
from huggingface_hub import is_offline_mode
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError

from groundwire.services.settings import Settings
from groundwire.streaming.log import topics

Result = TypeVar("Result")
_log = logging.getLogger(__name__)
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1.0, 10.0


def patiently(attempt: Callable[[], Result]) -> Result:
    """What waiting cannot mend, such as a wrong password or a model that does not exist, is raised."""
    pause = _FIRST_PAUSE_SECONDS
    while True:
        try:
            return attempt()
        except Exception as error:
            causes = list(_causes(error))
            away = (
                "Kafka"
                if any(map(topics.is_away, causes))
                else "the model hub"
                if _hub_is_away(causes)
                else None
            )
            if not away:
                raise
            _log.warning(
                "waiting for %s: %s", away, str(causes[-1]).partition("\n")[0] or type(causes[-1]).__name__
            )
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def create_topics(settings: Settings) -> int:
    assert settings.connection
    return topics.create_topics(
        settings.connection, settings.partitions, settings.retention_hours, settings.session_seconds
    )


def _causes(error: BaseException | None) -> Iterator[Exception]:
    while isinstance(error, Exception):
        yield error
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)


def _hub_is_away(causes: list[Exception]) -> bool:
    if statuses := [cause.response.status_code for cause in causes if isinstance(cause, HfHubHTTPError)]:
        return statuses[0] in (408, 429) or statuses[0] >= 500
    return not is_offline_mode() and any(
        isinstance(own, LocalEntryNotFoundError | httpx2.TransportError) for own in causes
    )
