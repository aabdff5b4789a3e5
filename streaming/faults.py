"""Logs an exception without the text that caused it."""

import logging
import traceback

_log = logging.getLogger(__name__)


def log_fault(error: Exception) -> None:
    """Its type and place. Its message could quote a user's text."""
    frames = "".join(traceback.format_tb(error.__traceback__))
    _log.error("%s\n%s", type(error).__name__, frames)
