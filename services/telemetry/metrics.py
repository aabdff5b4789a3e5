"""Every metric. A label's values come from a fixed list or the tenants file, never from a record."""

from collections.abc import Callable, Collection
from itertools import product
from typing import Literal, get_args

from opentelemetry.metrics import Observation, get_meter

from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Reason, Status
from groundwire.streaming.log.interface import Cause
from groundwire.streaming.log.worker import Worker

_meter = get_meter("groundwire")
_tenants: set[str] = set()
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60)

VERDICT_LAG = _meter.create_histogram(
    "groundwire.verdict.lag",
    "s",
    "From the writing of the event that closes a sentence to its verdict.",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
BATCH_SIZE = _meter.create_histogram(
    "groundwire.batch.size",
    "{item}",
    "Streams in an analyzer step, or sentences in a call to a sentence detector.",
    explicit_bucket_boundaries_advisory=(1, 2, 4, 8, 16, 32, 64, 128, 256),
)
BATCH_DURATION = _meter.create_histogram(
    "groundwire.batch.duration",
    "s",
    "An analyzer step, or a call to a sentence detector with its queueing and retries.",
    explicit_bucket_boundaries_advisory=_SECONDS,
)
TOKENS = _meter.create_counter("groundwire.tokens", "{token}", "Tokens given to the analyzer.")
RESULTS = _meter.create_counter("groundwire.results", "{stream}", "Streams that ended.")
REJECTED = _meter.create_counter("groundwire.rejected", "{record}", "Records that no stream could take.")
JUDGE_CALLS = _meter.create_counter("groundwire.judge.calls", "{sentence}", "Sentences sent to the judge.")
JUDGE_TOKENS = _meter.create_counter("groundwire.judge.tokens", "{token}", "As the judge's API reports them.")
# The first three are its opinions, of which `flagged` and `cleared` overrule the detectors.
JudgeOutcome = Literal[
    "agreed", "flagged", "cleared", "timeout", "rate_limited", "refused", "unreachable", "nonsense"
]


def result_labels(status: str, reason: str | None) -> dict[str, str]:
    return {"status": status, "reason": reason or "none"}


def tenant_labels(name: str | None) -> dict[str, str]:
    return {"tenant": name if name and name in _tenants else "none"} if _tenants else {}


def observe_engine(engine: Engine, tenants: Collection[str] = ()) -> None:
    """Counters start at zero, or Prometheus would see no increase in the first of each kind."""
    _tenants.update(tenants)
    for status, tenant in product(get_args(Status), [None, *tenants]):
        for reason in [reason.value for reason in Reason] if status == "unverified" else [None]:
            RESULTS.add(0, result_labels(status, reason) | tenant_labels(tenant))
    _gauge("groundwire.streams.open", "Streams without a `done`.", lambda: engine.open_streams)
    _gauge("groundwire.streams.waiting", "Open streams not yet admitted.", lambda: engine.waiting_streams)
    _gauge("groundwire.cache.use", "The share of the cache in use.", lambda: engine.detector.cache_use)


def observe_worker(worker: Worker) -> None:
    for cause in get_args(Cause):
        REJECTED.add(0, {"cause": cause})
    _gauge("groundwire.consumer.lag", "Records written and not yet taken in.", lambda: worker.load.lag)
    _gauge("groundwire.partitions", "Partitions that this replica owns.", lambda: worker.load.partitions)
    _gauge("groundwire.broker.reachable", "1 while Kafka answers.", lambda: int(worker.available))


def _gauge(name: str, description: str, read: Callable[[], float]) -> None:
    _meter.create_observable_gauge(name, [lambda _: [Observation(read())]], description=description)
