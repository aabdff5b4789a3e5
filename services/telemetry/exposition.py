"""The metrics of many replicas, as one page for Prometheus."""

from collections.abc import Iterable

from opentelemetry.exporter.prometheus import PrometheusMetricReader
from prometheus_client import CollectorRegistry, Metric, generate_latest


class LocalMetrics:
    """This process's part. Its series carry the replica's name, so that a restart resets only its own."""

    def __init__(self, deployment: str, replica: str) -> None:
        self._labels = {"deployment": deployment, "replica": replica}
        self._registry = CollectorRegistry()
        self.reader = PrometheusMetricReader(
            disable_target_info=True, scope_info_enabled=False, registry=self._registry
        )

    def collect(self) -> list[Metric]:
        families = list(self._registry.collect())
        for family in families:
            family.samples = [s._replace(labels=s.labels | self._labels) for s in family.samples]
        return families


class MetricsPage:
    """The format wants each family once, with all its series together."""

    def __init__(self, families: Iterable[Metric], tenant: str = "") -> None:
        """A tenant is shown only its own series."""
        self._families: dict[str, Metric] = {}
        for family in families:
            family.samples = [
                own for own in family.samples if not tenant or own.labels.get("tenant") == tenant
            ]
            if (first := self._families.setdefault(family.name, family)) is not family:
                first.samples += family.samples

    def collect(self) -> Iterable[Metric]:
        return self._families.values()

    def render(self) -> bytes:
        return generate_latest(self)
