"""How many Analyzers to run. They pull from Kafka, so Serve's count of requests says nothing about them."""

from typing import Any

from ray.serve.config import AutoscalingContext


class StreamsAndLag:
    def __init__(self, target_streams: int, target_lag: int) -> None:
        self._targets = {"open_streams": target_streams, "lag": target_lag}

    def __call__(self, context: AutoscalingContext) -> tuple[float, dict[str, Any]]:
        metrics = context.aggregated_metrics or {}
        if not metrics.get("partition_count"):
            return context.target_num_replicas, {}
        needed = max(sum(metrics[name].values()) / target for name, target in self._targets.items())
        # A replica beyond the partition count would get no partition.
        return min(max(needed, 1), round(max(metrics["partition_count"].values()))), {}
