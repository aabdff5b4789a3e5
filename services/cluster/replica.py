"""What the replicas that run a model share. Torch is imported late, once its threads are set."""

import math
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import ray
from ray.serve.handle import DeploymentHandle

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.services.cluster.dispatcher import RayDispatcher
from groundwire.services.cluster.patience import patiently
from groundwire.services.settings import Settings
from groundwire.services.telemetry.calls import observed_calls
from groundwire.services.telemetry.detector import ObservedDetector
from groundwire.services.telemetry.metrics import observe_engine
from groundwire.services.telemetry.stream_trace import Traces
from groundwire.services.tenants import read_tenants
from groundwire.streaming.engine.engine import Engine
from groundwire.streaming.events import Done, Reason
from groundwire.streaming.files.records import Record, record_events

if TYPE_CHECKING:
    from groundwire.detectors.nn.processor import Processor

Handles = Mapping[
    str, DeploymentHandle[Any]
]  # by a sentence detector's role, or a deployment's name in lower case
WARM_UP = Record(
    sources=["The bridge opened in 1932 and is 503 metres long."], answer="The bridge opened in 1958."
)


def start_torch(settings: Settings) -> "Processor":
    """As many threads as Ray gave this replica cores. Idle ones sleep: spinning would slow its neighbours."""
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")
    import torch

    from groundwire.detectors.nn.processor import choose_processor

    given = ray.get_runtime_context().get_assigned_resources()
    torch.set_num_threads(max(1, math.ceil(given.get("CPU", 1))))
    # Ray shows the node's GPUs even to a replica that has no share of them.
    return choose_processor(settings.precision, gpu_share=given.get("GPU", 0))


def check_device() -> None:
    """After some CUDA errors every call fails until the process is replaced."""
    import torch

    if torch.cuda.is_initialized():
        torch.cuda.synchronize()


def warm_engine(settings: Settings, handles: Handles, traces: Traces) -> Engine:
    """Returns once an answer has been through it, and so through every sentence detector."""
    processor = start_torch(settings)
    from groundwire.detectors.detector import load_detector, load_tables
    from groundwire.services.judge.calls import JudgeCalls

    load_tables()
    bundle = Bundle.open(settings.bundle)
    dispatchers = {
        role: RayDispatcher(handles[role], settings.detector_seconds, settings.detector_attempts)
        for role in bundle.manifest.profile.roles
    }
    observed = observed_calls(dispatchers, traces)
    detector = patiently(lambda: load_detector(bundle, processor, observed, settings.cache_bytes))
    # The detectors may still be downloading their models, and no real stream should fail for that.
    while (reason := _warm_up(Engine(detector))) == Reason.DETECTOR_DOWN:
        for dispatcher in dispatchers.values():
            dispatcher.wait_for_cool_off()
    if reason:
        raise RuntimeError(f"the warm-up answer ended unverified: {reason}")
    if judge := handles.get("judge"):  # only now, so that the warm-up sends it nothing
        detector.use_judge(JudgeCalls(settings, traces, judge.ask.remote))
    engine = Engine(ObservedDetector(detector, traces), settings.limits, threshold=settings.threshold)
    observe_engine(engine, {tenant.name for tenant in read_tenants(settings.tenants).values()})
    return engine


def _warm_up(engine: Engine) -> str | None:
    for event in record_events(WARM_UP, "warm-up"):
        engine.submit(event)
    (done,) = (event for event in engine.drain() if isinstance(event, Done))
    return done.reason
