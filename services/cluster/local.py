"""The one place that starts Ray on this machine."""

import logging
import os
import site
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from groundwire.services.cluster.reaper import reaped_if_killed

_OBJECT_STORE_BYTES = 256 << 20  # it holds only batches of sentences in flight


@contextmanager
def local_ray() -> Iterator[None]:
    """A private cluster that calls nobody and needs a token. It changes this process's environment."""
    if "ray" in sys.modules:
        raise RuntimeError("Ray was imported before its environment was set")
    with (
        tempfile.TemporaryDirectory(prefix="groundwire-", ignore_cleanup_errors=True) as home,
        reaped_if_killed(home),
    ):
        # Without this file Ray asks cloud metadata addresses where it runs, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))  # where the models are
        os.environ.update(
            PYTHONUSERBASE=site.getuserbase(),
            HOME=home,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9",
            RAY_AUTH_MODE="token",  # Ray makes one in the private home
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # on any system, this keeps the node on loopback
            RAY_ENABLE_UV_RUN_RUNTIME_ENV="0",  # under `uv run` it would copy the working directory
            RAY_DEDUP_LOGS="0",  # these two keep each line of a replica's log whole, and JSON
            RAY_DISABLE_WORKER_LOG_PREFIX="1",
            RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH="groundwire.services.cluster.edge.middlewares",
            RAY_worker_niceness="0",  # by default the replicas yield to every other process
            RAY_enable_worker_prestart="0",  # an idle process for each core
            RAY_prestart_worker_first_driver="0",
        )
        import ray

        ray.init(
            address="local",
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            logging_level=logging.WARNING,
        )
        try:
            yield
        finally:
            ray.shutdown()
