"""What can be checked without a Docker engine."""

import json
import os
import re
import subprocess
from importlib.metadata import version
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml

from groundwire.services.settings import load_settings
from tests.support.tools import require

DEPLOY = Path(__file__).parents[2] / "deploy"


@pytest.fixture(scope="module")
def services():
    command = [require("docker-compose"), "--file", DEPLOY / "compose.yaml", "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, env=os.environ | {"GROUNDWIRE_API_KEY": "k"}))[
        "services"
    ]


def test_all_five_services_are_published_on_loopback_only(services):
    assert services.keys() == {"kafka", "groundwire", "jaeger", "prometheus", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service["ports"]} == {"127.0.0.1"}


def test_the_files_and_the_build_stage_that_it_names_exist(services):
    volumes = [volume for service in services.values() for volume in service.get("volumes", ())]
    assert all(Path(volume["source"]).exists() for volume in volumes if volume["type"] == "bind")
    build = services["groundwire"]["build"]
    assert re.search(
        f"^FROM .* AS {build['target']}$", Path(build["context"], build["dockerfile"]).read_text(), re.M
    )
    assert services["groundwire"]["image"] == f"groundwire:{version('groundwire')}"


def test_the_services_find_each_other(services, monkeypatch, tmp_path):
    def listens(address):
        name, port = address.split(":")
        return int(port) in [published["target"] for published in services[name]["ports"]]

    environment = services["groundwire"]["environment"]
    (tmp_path / "key").write_text("k")
    for name, value in (environment | {"GROUNDWIRE_API_KEY_FILE": str(tmp_path / "key")}).items():
        monkeypatch.setenv(name, value)
    settings = load_settings()
    assert (
        f"://{settings.connection.address}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    )
    assert listens(urlsplit(environment["OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]).netloc)

    (scrape,) = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())["scrape_configs"]
    assert scrape["static_configs"] == [{"targets": [f"groundwire:{settings.port}"]}]
    assert scrape["authorization"]["credentials_file"] == environment["GROUNDWIRE_API_KEY_FILE"]
    assert services["prometheus"]["secrets"] == services["groundwire"]["secrets"]
    (source,) = yaml.safe_load((DEPLOY / "grafana" / "datasources.yaml").read_text())["datasources"]
    assert listens(urlsplit(source["url"]).netloc)
