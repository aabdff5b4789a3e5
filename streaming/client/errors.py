"""What the client raises. No message quotes an answer or a source."""


class GuardError(Exception):
    """The answer could not be checked. `reason` is that of its `unverified` status."""

    reason = "aborted"


class TransportError(GuardError):
    """The broker or the engine cannot be reached, or the guard is closed."""

    reason = "unreachable"


class ShuttingDown(TransportError):
    """The service was told to stop, and the stream did not finish in its time."""

    reason = "shutting_down"


class TooManyStreams(GuardError):
    """The tenant has all of its share open."""

    reason = "overloaded"


class EventTooLarge(GuardError, ValueError):
    """An event does not fit one Kafka record."""

    reason = "event_too_large"


class VerdictTimeout(GuardError, TimeoutError):
    reason = "timeout"

    @classmethod
    def after(cls, seconds: float, stream: str) -> "VerdictTimeout":
        return cls(
            f"no verdict for stream {stream} in {seconds:g} s, so the rest of the answer is unchecked. "
            "Is the service running, on the same topics, and keeping up?"
        )


class ProviderError(GuardError):
    """The LLM's stream failed, was cut short, or has a format that is not known."""
