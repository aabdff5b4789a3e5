"""The Serve application. In a Serve config file:

import_path: groundwire.services.cluster.app:build
args: {kafka: "broker:9092", analyzer_max_replicas: 4, entailment: {detector_gpus: 0.25}}
"""

from typing import Any, get_args

from ray import serve
from ray.serve import Application

from groundwire.detectors.bundle.bundle import Bundle
from groundwire.detectors.sentence.interface import Role
from groundwire.services.cluster.analyzer import AnalyzerReplica
from groundwire.services.cluster.detector import DetectorReplica
from groundwire.services.cluster.ingress import IngressReplica
from groundwire.services.cluster.judge import JudgeReplica
from groundwire.services.cluster.review import ReviewReplica
from groundwire.services.cluster.scaling import StreamsAndLag
from groundwire.services.settings import Settings, SettingsError, describe, load_settings

# Calls at a detector: the most, and what scaling aims at. A GPU pools many small ones into each batch.
_CPU_CALLS, _GPU_CALLS = (4, 2), (64, 24)
_HTTP_REQUESTS, _TARGET_HTTP_REQUESTS = 2_000, 200
_INGRESS_CORES, _WAITING_CORES = 0.1, 0.01
_METRICS_SECONDS = 2
# The one node that lasts as long as the cluster, so a replacement finds the same file.
_ON_THE_HEAD = {"num_cpus": 0, "resources": {"node:__internal_head__": 0.001}}


def build(args: dict[str, Any]) -> Application:
    """`args` are settings by name. Each replica takes the others from its own environment.

    Under a sentence detector's role are the settings that differ for it.
    """
    own = {role: args.get(role, {}) for role in get_args(Role)}
    args = {name: value for name, value in args.items() if name not in own}
    if secrets := [
        s for s in describe() for given in (args, *own.values()) if s.is_secret and given.get(s.name)
    ]:
        raise SettingsError(f"Ray stores and shows `args`: give {secrets[0].name} as {secrets[0].variable}")
    settings = load_settings(args)
    settings.require_key_off_loopback()
    manifest = Bundle.open(settings.bundle).manifest
    scoring: dict[str, Application] = {
        role: _detector(role, args | own[role]) for role in manifest.profile.roles
    }
    needed = [role.title() for role in scoring]
    if settings.judge:
        manifest.decision.doubt(settings.judge_share)
        scoring["judge"] = _single(settings, "Judge", JudgeReplica, _resources(_WAITING_CORES, 0)).bind(args)
    review = {}
    if settings.review_db:
        review["review"] = _single(settings, "Review", ReviewReplica, _ON_THE_HEAD).bind(args)
    engine_resources = _resources(settings.analyzer_cpus, settings.analyzer_gpus)
    ingress = _deployment(
        settings,
        "Ingress",
        serve.ingress()(IngressReplica),
        _resources(_INGRESS_CORES, 0) if settings.connection else engine_resources,
        _scaling(settings, "ingress", target_ongoing_requests=_TARGET_HTTP_REQUESTS),
        _HTTP_REQUESTS,
    )
    if not settings.connection:
        return ingress.bind(args, scoring | review, needed)
    targets = {"target_streams": settings.analyzer_target_streams, "target_lag": settings.analyzer_target_lag}
    scaling = _scaling(
        settings, "analyzer", policy={"policy_function": StreamsAndLag, "policy_kwargs": targets}
    )
    analyzer = _deployment(settings, "Analyzer", AnalyzerReplica, engine_resources, scaling, _HTTP_REQUESTS)
    return ingress.bind(args, {"analyzer": analyzer.bind(args, scoring), **review}, needed)


def _detector(role: Role, args: dict[str, Any]) -> Application:
    settings = load_settings(args)
    most_calls, target_calls = _GPU_CALLS if settings.detector_gpus else _CPU_CALLS
    return _deployment(
        settings,
        role.title(),
        DetectorReplica,
        _resources(settings.detector_cpus, settings.detector_gpus),
        _scaling(settings, "detector", target_ongoing_requests=target_calls),
        most_calls,
    ).bind(args, role)


def _single(settings: Settings, name: str, replica: Any, resources: dict[str, Any]) -> serve.Deployment:
    return _deployment(settings, name, replica, resources, None, _HTTP_REQUESTS)


def _deployment(
    settings: Settings,
    name: str,
    replica: Any,
    resources: dict[str, Any],
    scaling: dict[str, Any] | None,
    requests: int,
) -> serve.Deployment:
    deployment: serve.Deployment = serve.deployment(
        name=name,
        ray_actor_options=resources,
        autoscaling_config=scaling,
        max_ongoing_requests=requests,
        health_check_period_s=1,
        health_check_timeout_s=15,
        graceful_shutdown_wait_loop_s=0.5,
        graceful_shutdown_timeout_s=settings.shutdown_seconds,
        logging_config={"enable_access_log": False, "log_level": "WARNING"},
    )(replica)
    return deployment


def _resources(cpus: float | None, gpus: float | None) -> dict[str, float]:
    return {"num_cpus": 1 if cpus is None else cpus, "num_gpus": gpus or 0}


def _scaling(settings: Settings, kind: str, **target: Any) -> dict[str, Any]:
    return {
        "min_replicas": getattr(settings, f"{kind}_min_replicas"),
        "max_replicas": getattr(settings, f"{kind}_max_replicas"),
        "upscale_delay_s": settings.upscale_seconds,
        "downscale_delay_s": settings.downscale_seconds,
        "metrics_interval_s": _METRICS_SECONDS,
        "look_back_period_s": 3 * _METRICS_SECONDS,
        **target,
    }
