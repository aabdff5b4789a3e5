"""A strict server-side dry run of the rendered chart, on a Kubernetes API server that it starts on loopback.

python -m helm.check_on_api_server ray.io_rayservices.yaml [MORE_CRDS ...]

Needs helm, etcd and kube-apiserver on PATH. A kind whose CRD is not given is skipped, and named.
"""

import argparse
import secrets
import ssl
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import trustme
import yaml

from benchmarks.rigs.broker import free_port
from benchmarks.rigs.service import wait_until
from tests.support.chart import Rendered

STRICT = {"dryRun": "All", "fieldValidation": "Strict"}
RESTRICTED = {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}


@contextmanager
def api_server():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        authority, token, port = trustme.CA(), secrets.token_hex(16), free_port(following=2)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "tls.pem")
        authority.private_key_pem.write_to_path(folder / "accounts.pem")
        (folder / "tokens").write_text(f"{token},admin,1,system:masters\n")
        store, peer = (f"http://127.0.0.1:{port + step}" for step in (1, 2))
        commands = (
            f"etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}"
            f" --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}",
            f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --secure-port={port}"
            " --advertise-address=127.0.0.1 --endpoint-reconciler-type=none"
            " --service-cluster-ip-range=10.0.0.0/24"
            " --tls-cert-file=tls.pem --tls-private-key-file=tls.pem --token-auth-file=tokens"
            " --service-account-key-file=accounts.pem --service-account-signing-key-file=accounts.pem"
            " --service-account-issuer=local --disable-admission-plugins=ServiceAccount",
        )
        log, processes = stack.enter_context((folder / "log").open("w")), []
        for command in commands:
            processes.append(
                stack.enter_context(subprocess.Popen(command.split(), cwd=folder, stdout=log, stderr=log))
            )
            stack.callback(processes[-1].kill)
        trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
        headers = {"authorization": f"Bearer {token}"}
        api = stack.enter_context(
            httpx2.Client(base_url=f"https://127.0.0.1:{port}", headers=headers, verify=trust, timeout=60)
        )

        def ready():
            if any(process.poll() is not None for process in processes):
                sys.exit((folder / "log").read_text()[-2000:])
            with suppress(httpx2.TransportError):
                return api.get("/readyz").is_success

        wait_until(ready, "the API server is ready")
        yield api


def collection(api, thing):
    """The path at which the server takes this kind, or None."""
    root = f"/api{'s' * ('/' in thing['apiVersion'])}/{thing['apiVersion']}"
    found = api.get(root)
    kinds = (
        [kind for kind in found.json()["resources"] if "/" not in kind["name"]] if found.is_success else []
    )
    return next((f"{root}/namespaces/default/{k['name']}" for k in kinds if k["kind"] == thing["kind"]), None)


def with_pods(chart):
    """The CRD checks only the shape of a pod template. A pod must meet every rule."""
    yield from chart.objects
    for name, group in chart.groups.items():
        metadata = group["template"]["metadata"] | {"name": name}
        yield {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": group["template"]["spec"]}


def check(api, definitions):
    for definition in definitions:
        api.post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", json=definition
        ).raise_for_status()
        spec = definition["spec"]
        version = next(version["name"] for version in spec["versions"] if version["storage"])
        kind = {"apiVersion": f"{spec['group']}/{version}", "kind": spec["names"]["kind"]}
        wait_until(lambda kind=kind: collection(api, kind), "the CRD is served")
    merge = {"content-type": "application/merge-patch+json"}
    api.patch("/api/v1/namespaces/default", json=RESTRICTED, headers=merge).raise_for_status()

    service = Rendered().service
    service["spec"]["rayClusterConfig"]["misspelt"] = True
    path = collection(api, service)
    if not path or "unknown field" not in api.post(path, params=STRICT, json=service).text:
        sys.exit("The server does not check RayService strictly: is its CRD among the files?")

    refused = 0
    for preset in (None, "cpu", "gpu"):
        for thing in with_pods(Rendered(preset)):
            outcome = "skipped: no CRD"
            if path := collection(api, thing):
                reply = api.post(path, params=STRICT, json=thing)
                outcome = reply.headers.get("warning", "ok") if reply.is_success else reply.json()["message"]
                refused += outcome != "ok"
            print(f"{preset or 'default':<8}{thing['kind']}/{thing['metadata']['name']}: {outcome}")
    return refused


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("crds", nargs="+", type=argparse.FileType("rb"))
    definitions = [yaml.load(file, yaml.CSafeLoader) for file in parser.parse_args().crds]
    with api_server() as api:
        sys.exit(1 if check(api, definitions) else 0)
