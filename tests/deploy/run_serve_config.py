"""Deploys a Serve config file on local Ray, by the calls that KubeRay's request to the dashboard makes."""

import signal
import sys
import time
from pathlib import Path

import yaml

from groundwire.services.cluster.local import local_ray

config = yaml.safe_load(Path(sys.argv[1]).read_text())
(port,) = (int(option.split("=")[1]) for option in sys.argv if option.startswith("--port="))
config["http_options"] |= {"host": "127.0.0.1", "port": port}  # the one change: a test stays on loopback

with local_ray():
    from ray import serve
    from ray.serve.context import _get_global_client
    from ray.serve.schema import ServeDeploySchema

    schema = ServeDeploySchema.model_validate(config)
    serve.start(schema.proxy_location, schema.http_options.model_dump(), logging_config=schema.logging_config)
    _get_global_client().deploy_apps(schema)
    while (application := serve.status().applications["groundwire"]).status != "RUNNING":
        assert application.status in ("NOT_STARTED", "DEPLOYING"), application
        time.sleep(1)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print("Groundwire is ready", flush=True)
        while True:
            signal.pause()
    except KeyboardInterrupt:
        serve.shutdown()
