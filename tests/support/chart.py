"""The Helm chart, rendered."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.support.tools import require

CHART = Path(__file__).parents[2] / "helm" / "groundwire"


class Refused(Exception):
    pass


def helm(command, preset=None, values=None):
    """`preset` is cpu or gpu, and `values` go over it."""
    files = ["--values", str(CHART / "ci" / f"{preset}-values.yaml")] if preset else []
    ran = subprocess.run(
        [require("helm"), *command, str(CHART), *files, "--values", "-"],
        input=json.dumps(values or {}),
        capture_output=True,
        text=True,
    )
    if ran.returncode:
        raise Refused(ran.stdout + ran.stderr)
    return ran.stdout


class Rendered:
    def __init__(self, preset=None, values=None, release="guard"):
        self.text = helm(["template", release], preset, values)
        self.objects = [found for found in yaml.safe_load_all(self.text) if found]
        (self.service,) = self.all("RayService")
        self.cluster = self.service["spec"]["rayClusterConfig"]
        self.serve_config = yaml.safe_load(self.service["spec"]["serveConfigV2"])
        self.args = self.serve_config["applications"][0]["args"]
        self.groups = {"head": self.cluster["headGroupSpec"]}
        self.groups |= {group["groupName"]: group for group in self.cluster["workerGroupSpecs"]}
        self.pods = {name: group["template"]["spec"] for name, group in self.groups.items()}

    def all(self, kind):
        return [found for found in self.objects if found["kind"] == kind]

    def container(self, group):
        return self.pods[group]["containers"][0]

    def environment(self, group, secrets):
        """As the container would see it. `secrets` holds each Secret's data, by name."""

        def from_secret(variable):
            wanted = variable["valueFrom"]["secretKeyRef"]
            return secrets[wanted["name"]][wanted["key"]]

        return {v["name"]: v.get("value") or from_secret(v) for v in self.container(group)["env"]}
