import json
from copy import deepcopy
from functools import cache
from importlib import import_module
from importlib.metadata import version

import jsonschema
import pytest
import yaml

from groundwire.services.cluster import edge
from groundwire.services.settings import load_settings
from tests.support.chart import CHART, Refused, Rendered, helm

PRESETS = [None, "cpu", "gpu"]
SECRETS = {
    "groundwire": {"api-key": "the key", "judge-api-key": "the judge's key"},
    "kafka-user": {"username": "guard", "password": "the password"},
    "otlp": {"headers": "token=1"},
}
rendered = cache(Rendered)


def selects(selector, chart, group):
    """With the labels that KubeRay adds."""
    labels = chart.groups[group]["template"]["metadata"]["labels"]
    added = {"ray.io/group": group, "ray.io/node-type": "head" if group == "head" else "worker"}
    return selector["matchLabels"].items() <= (labels | added).items()


@pytest.fixture
def as_in_pod(monkeypatch):
    def enter(chart, group):
        for name, value in chart.environment(group, SECRETS).items():
            if name.startswith("GROUNDWIRE_"):
                monkeypatch.setenv(name, value)

    return enter


def shared_settings(chart):
    return load_settings({name: value for name, value in chart.args.items() if not isinstance(value, dict)})


@pytest.mark.parametrize("preset", PRESETS)
def test_lint_is_clean(preset):
    assert "WARNING" not in helm(["lint", "--strict"], preset)


def test_the_versions_are_the_package_s_and_ray_s():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("groundwire")
    assert rendered().cluster["rayVersion"].split(".")[:2] == version("ray").split(".")[:2]


@pytest.mark.parametrize(("drain", "shutdown"), [(30, 15), (60, 30), (600, 570)])
def test_replicas_stop_within_the_drain(drain, shutdown, as_in_pod):
    from ray.serve._private.build_app import build_app

    from groundwire.services.cluster import app

    chart = Rendered(values={"drainSeconds": drain})
    as_in_pod(chart, "head")
    built = build_app(app.build(chart.args), name="", make_deployment_handle=lambda *_: None)
    assert [d._deployment_config.graceful_shutdown_timeout_s for d in built.deployments] == [shutdown] * 4


def test_ray_takes_the_gpu_config_and_each_deployment_gets_its_own_share_and_bounds(tiny, as_in_pod):
    from ray.serve._private.build_app import build_app
    from ray.serve.schema import ServeDeploySchema

    from groundwire.services.cluster.app import build

    aligner = {"minReplicas": 3, "maxReplicas": 5}
    chart = Rendered("gpu", {"model": {"bundle": str(tiny.folder)}, "deployments": {"aligner": aligner}})
    (application,) = ServeDeploySchema.model_validate(chart.serve_config).applications
    as_in_pod(chart, "head")
    deployments = build_app(
        build(application.args), name="", make_deployment_handle=lambda *_: None
    ).deployments
    single = {
        own.name: own.num_replicas for own in deployments if not own._deployment_config.autoscaling_config
    }
    assert single == {"Judge": 1, "Review": 1}
    built = {
        deployment.name: (
            deployment.ray_actor_options["num_gpus"],
            scaling.min_replicas,
            scaling.max_replicas,
        )
        for deployment in deployments
        if (scaling := deployment._deployment_config.autoscaling_config)
    }
    assert built == {
        "Analyzer": (0.6, 2, 8),
        "Entailment": (0.25, 2, 8),
        "Aligner": (0.15, 3, 5),
        "Ingress": (0, 2, 4),
    }


def test_tls_and_sasl_come_from_existing_secrets(as_in_pod):
    chart = Rendered("gpu", {"kafka": {"tls": {"clientCertificate": {"existingSecret": "mutual"}}}})
    as_in_pod(chart, "gpu")
    settings = shared_settings(chart)
    options = settings.connection.client_options()
    assert (settings.api_key, options["security_protocol"]) == ("the key", "SASL_SSL")
    assert (options["sasl_plain_username"], options["sasl_plain_password"]) == ("guard", "the password")
    secrets = {
        volume["name"]: volume.get("secret", {}).get("secretName") for volume in chart.pods["gpu"]["volumes"]
    }
    mounted = {mount["mountPath"]: secrets[mount["name"]] for mount in chart.container("gpu")["volumeMounts"]}
    files = [options[name].rpartition("/")[0] for name in ("ssl_cafile", "ssl_certfile", "ssl_keyfile")]
    assert [mounted[folder] for folder in files] == ["kafka-ca", "mutual", "mutual"]
    assert chart.all("Secret") == []


def mounted_at(chart, group, path):
    """The volume that holds this file, or None."""
    volumes = {volume["name"]: volume for volume in chart.pods[group]["volumes"]}
    mounts = {mount["mountPath"]: volumes[mount["name"]] for mount in chart.container(group)["volumeMounts"]}
    return mounts.get(path.rpartition("/")[0])


def test_oauth_takes_a_client_s_secret_or_the_pod_s_own_token(as_in_pod):
    def connection(**sasl):
        chart = Rendered(values={"kafka": {"sasl": {"mechanism": "OAUTHBEARER", **sasl}}})
        as_in_pod(chart, "cpu")
        return chart, shared_settings(chart).connection

    chart, own = connection(oauth={"audience": "kafka", "extensions": "pool=1"})
    (source,) = mounted_at(chart, "cpu", own.token_file)["projected"]["sources"]
    assert source["serviceAccountToken"] == {"audience": "kafka", "path": own.token_file.rpartition("/")[2]}
    assert (own.client_options()["security_protocol"], own.token_extensions) == ("SASL_SSL", "pool=1")

    url = "https://login.example/token"
    _, own = connection(existingSecret="kafka-user", oauth={"tokenUrl": url, "scope": "a b"})
    assert (own.token_url, own.token_scope, own.password, own.token_file) == (
        url,
        "a b",
        "the password",
        None,
    )


def test_every_pod_has_the_aws_region_and_the_account_with_the_role(as_in_pod):
    sasl = {"mechanism": "AWS_MSK_IAM", "awsRegion": "eu-west-1"}
    chart = Rendered(values={"kafka": {"sasl": sasl}, "serviceAccountName": "msk"})
    as_in_pod(chart, "cpu")
    assert shared_settings(chart).connection.client_options()["sasl_mechanism"] == "AWS_MSK_IAM"
    for name, pod in chart.pods.items():
        assert chart.environment(name, SECRETS)["AWS_DEFAULT_REGION"] == "eu-west-1"
        assert (pod["serviceAccountName"], pod["automountServiceAccountToken"]) == ("msk", name == "head")


def test_the_judge_s_key_and_the_tenants_come_from_secrets(as_in_pod):
    chart = rendered("gpu")
    as_in_pod(chart, "cpu")
    settings = shared_settings(chart)
    assert (settings.judge_model, settings.judge_api_key) == ("judge", "the judge's key")
    for group in chart.groups:
        secret = mounted_at(chart, group, settings.tenants)["secret"]
        assert secret["secretName"] == "groundwire"
        assert secret["items"] == [{"key": "tenants.toml", "path": settings.tenants.rpartition("/")[2]}]
    assert {"judge", "tenants", "review_db"}.isdisjoint(rendered().args)


def test_only_the_head_has_the_review_volume_and_the_next_head_is_placed_beside_it():
    own = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "kafka"}}}
    required = "requiredDuringSchedulingIgnoredDuringExecution"
    affinity = {"podAffinity": {required: [own]}, "nodeAffinity": {"kept": True}}
    chart = Rendered(values={"review": {"enabled": True}, "head": {"affinity": affinity}})
    (claim,) = chart.all("PersistentVolumeClaim")
    volume = mounted_at(chart, "head", chart.args["review_db"])
    assert volume["persistentVolumeClaim"] == {"claimName": claim["metadata"]["name"]}
    assert mounted_at(chart, "cpu", chart.args["review_db"]) is None

    found = chart.pods["head"]["affinity"]
    first, beside = found["podAffinity"][required]
    assert (first, found["nodeAffinity"]) == (own, {"kept": True})
    assert beside["topologyKey"] == "kubernetes.io/hostname"
    assert [group for group in chart.groups if selects(beside["labelSelector"], chart, group)] == ["head"]

    chart = Rendered(values={"review": {"enabled": True, "existingClaim": "mine"}})
    assert mounted_at(chart, "head", chart.args["review_db"])["persistentVolumeClaim"] == {
        "claimName": "mine"
    }
    assert chart.all("PersistentVolumeClaim") == rendered().all("PersistentVolumeClaim") == []


def as_kuberay_compares(chart):
    """Without what KubeRay 1.7's `GenerateHashWithoutReplicasAndWorkersToDelete` leaves out."""
    cluster = deepcopy(chart.cluster)
    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        group["template"]["spec"].pop("tolerations", None)
        for name in ("replicas", "minReplicas", "maxReplicas"):
            group.pop(name, None)
    return cluster


@pytest.mark.parametrize(
    ("values", "replaces_the_cluster"),
    [
        ({"workers": {"cpu": {"minReplicas": 3}}}, True),
        ({"workers": {"cpu": {"maxReplicas": 9}}}, True),
        ({"workers": {"cpu": {"tolerations": [{"key": "spot", "operator": "Exists"}]}}}, True),
        ({"head": {"tolerations": [{"key": "system", "operator": "Exists"}]}}, True),
        ({"workers": {"cpu": {"minAvailable": 0}}, "settings": {"idle_seconds": 1}}, False),
        (
            {"deployments": {"analyzer": {"maxReplicas": 9}}, "judge": {"url": "http://a", "model": "m"}},
            False,
        ),
    ],
)
def test_kuberay_sees_changed_bounds_and_tolerations(values, replaces_the_cluster):
    changed = as_kuberay_compares(Rendered(values=values)) != as_kuberay_compares(rendered())
    assert changed == replaces_the_cluster


def test_settings_reach_the_service_with_their_types(as_in_pod):
    given = {"source_chars": 20_000_000, "idle_seconds": 0.5, "proxy_fail_open": True, "group": "007"}
    chart = Rendered(values={"settings": given})
    as_in_pod(chart, "cpu")
    found = shared_settings(chart)
    assert [found.limits.source_chars, found.limits.idle_seconds, found.proxy_fail_open, found.group] == [
        *given.values()
    ]


def test_only_the_gpu_group_has_gpus_and_the_cuda_image():
    chart = rendered("gpu")
    assert chart.cluster["enableInTreeAutoscaling"]
    assert chart.groups["head"]["rayStartParams"]["num-cpus"] == "0"
    for name, pod in chart.pods.items():
        container = chart.container(name)
        has = ["nvidia.com/gpu" in container["resources"]["limits"], container["image"].endswith("-cuda")]
        assert [*has, "tolerations" in pod, "nodeSelector" in pod] == [name == "gpu"] * 4


def test_offline_models_are_read_only_and_a_cache_is_not():
    for preset, offline in (("gpu", True), ("cpu", False)):
        chart = rendered(preset)
        (models,) = (mount for mount in chart.container("cpu")["volumeMounts"] if mount["name"] == "models")
        environment = chart.environment("cpu", SECRETS)
        assert environment["HF_HUB_CACHE"].startswith(models["mountPath"])
        assert models["readOnly"] == ("HF_HUB_OFFLINE" in environment) == offline


@pytest.mark.parametrize("preset", PRESETS)
def test_every_pod_is_confined_probed_and_silent(preset):
    chart = rendered(preset)
    assert chart.cluster["authOptions"] == {"mode": "token"}
    for name, pod in chart.pods.items():
        container, environment = chart.container(name), chart.environment(name, SECRETS)
        assert (
            pod["securityContext"]["runAsNonRoot"] and container["securityContext"]["readOnlyRootFilesystem"]
        )
        assert container["securityContext"] == chart.cluster["autoscalerOptions"]["securityContext"]
        assert {"startupProbe", "livenessProbe", "readinessProbe"} <= container.keys()
        assert {"name": "serve", "containerPort": chart.serve_config["http_options"]["port"]} in container[
            "ports"
        ]
        assert pod["terminationGracePeriodSeconds"] > int(
            environment["RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S"]
        )
        module, _, function = environment["RAY_SERVE_HTTP_PROXY_CALLBACK_IMPORT_PATH"].rpartition(".")
        assert getattr(import_module(module), function) is edge.middlewares
        assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
        assert environment["RAY_USAGE_STATS_REPORT_URL"].startswith("http://127.0.0.1:")
        mounts = [mount["mountPath"] for mount in container["volumeMounts"]]
        assert f"{environment['HOME']}/ray_bootstrap_config.yaml" in mounts
        assert any(variable.startswith("OTEL_") for variable in environment) == (preset == "gpu")


def test_only_the_http_port_is_open_to_others():
    chart = rendered()
    (policy,) = chart.all("NetworkPolicy")
    assert all(selects(policy["spec"]["podSelector"], chart, group) for group in chart.groups)
    own, operator, anyone = policy["spec"]["ingress"]
    assert own == {"from": [{"podSelector": policy["spec"]["podSelector"]}]}
    assert [peer.keys() for peer in operator["from"]] == [{"namespaceSelector", "podSelector"}]
    assert [port["port"] for port in operator["ports"]] == [8265, 8400]
    assert anyone == {"ports": [{"protocol": "TCP", "port": 8400}]}
    assert all("from" in rule for rule in rendered("gpu").all("NetworkPolicy")[0]["spec"]["ingress"])


def test_budgets_cover_the_workers_and_the_monitor_only_the_head():
    chart = rendered("gpu")

    def selected(kind):
        return [
            [g for g in chart.groups if selects(found["spec"]["selector"], chart, g)]
            for found in chart.all(kind)
        ]

    assert selected("PodDisruptionBudget") == [["cpu"], ["gpu"]]
    assert selected("PodMonitor") == [["head"]]
    assert rendered().all("PodMonitor") == rendered().all("Ingress") == []


def test_a_long_release_name_fits_kuberay_s_limit():
    chart = Rendered("gpu", release="r" * 53)
    name = chart.service["metadata"]["name"]
    assert len(name) <= 47 and name.endswith("groundwire")
    (path,) = chart.all("Ingress")[0]["spec"]["rules"][0]["http"]["paths"]
    assert path["backend"]["service"]["name"] == f"{name}-serve-svc"


def test_the_notes_name_this_release():
    notes = helm(["install", "guard", "--dry-run=client", "--namespace", "chat"]).split("NOTES:")[1]
    assert "kubectl -n chat port-forward service/guard-groundwire-serve-svc 8400" in notes


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 2}, "replicas"),
        ({"kafka": {"tls": {"enable": True}}}, "enable"),
        ({"kafka": {"brokers": "no-port"}}, "brokers"),
        ({"settings": {"idle_second": 1}}, "idle_second"),
        ({"settings": {"idle_seconds": -1}}, "idle_seconds"),
        ({"settings": {"api_key": "in the clear"}}, "api_key"),
        ({"apiKey": {"existingSecret": ""}}, "existingSecret"),
        ({"deployments": {"analyzer": {"minReplicas": 7, "maxReplicas": 6}}}, "maxReplicas"),
        ({"workers": {"gpu": {"minReplicas": 128, "maxReplicas": 127}}}, "maxReplicas"),
        ({"deployments": {"aligner": {"gpus": 0.5}}}, "workers.gpu.enabled"),
        ({"workers": {"cpu": {"enabled": False}}}, "the head runs no model"),
        ({"model": {"profile": "paper"}}, "model.bundle"),
        ({"model": {"offline": True}}, "model.existingClaim"),
        ({"kafka": {"sasl": {"existingSecret": "s", "mechanism": "PLAIN"}}}, "kafka.tls.enabled"),
        ({"kafka": {"sasl": {"username": "guard"}}}, "kafka.sasl.existingSecret"),
        ({"kafka": {"sasl": {"mechanism": "OAUTHBEARER"}}}, "oauth.tokenUrl"),
        (
            {"kafka": {"sasl": {"mechanism": "OAUTHBEARER", "oauth": {"tokenUrl": "https://a"}}}},
            "existingSecret",
        ),
        ({"kafka": {"sasl": {"oauth": {"tokenUrl": "http://in-the-clear"}}}}, "tokenUrl"),
        ({"kafka": {"sasl": {"oauth": {"audience": "kafka"}}}}, "mechanism OAUTHBEARER"),
        ({"kafka": {"sasl": {"mechanism": "AWS_MSK_IAM"}}}, "awsRegion"),
        ({"judge": {"url": "http://llm:8000/v1"}}, "judge.model"),
        ({"settings": {"judge_api_key": "in the clear"}}, "judge_api_key"),
        ({"settings": {"review_db": "/tmp/lost-with-the-pod"}}, "review_db"),
        ({"review": {"existingClaim": "mine"}}, "review.enabled"),
        ({"ingress": {"enabled": True}}, "ingress.host"),
    ],
)
def test_values_that_cannot_work_are_refused_by_name(values, named):
    with pytest.raises(Refused, match=named):
        Rendered(values=values)


def test_the_schema_alone_refuses_min_above_max_everywhere():
    validator = jsonschema.Draft7Validator(json.loads((CHART / "values.schema.json").read_text()))
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    for scaled in (*values["deployments"].values(), *values["workers"].values()):
        scaled.update(minReplicas=4, maxReplicas=3)
        assert not validator.is_valid(values)
        scaled.update(maxReplicas=4)
        assert validator.is_valid(values)
