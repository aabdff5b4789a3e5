"""One line of JSON on standard error for each log record."""

import logging

from opentelemetry import trace
from pythonjsonlogger.json import JsonFormatter


def log_as_json(level: str, deployment: str, replica: str) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(_add_trace_ids)
    handler.setFormatter(
        JsonFormatter(
            ["levelname", "name", "message"],
            rename_fields={"levelname": "level", "name": "logger"},
            static_fields={"deployment": deployment, "replica": replica},
            timestamp=True,
        )
    )
    for name, threshold in (("groundwire", level.upper()), ("opentelemetry", "WARNING")):
        logger = logging.getLogger(name)
        logger.handlers, logger.propagate = [handler], False
        logger.setLevel(threshold)


def _add_trace_ids(record: logging.LogRecord) -> bool:
    if (ids := trace.get_current_span().get_span_context()).is_valid:
        record.trace_id = trace.format_trace_id(ids.trace_id)
        record.span_id = trace.format_span_id(ids.span_id)
    return True
