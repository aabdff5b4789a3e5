import pytest
from click.testing import CliRunner

from groundwire.services.cli.serve import command as serve
from groundwire.services.cluster.scaling import StreamsAndLag
from groundwire.services.cluster.shares import shares
from groundwire.services.settings import SettingsError, load_settings


def test_options_win_over_variables(monkeypatch):
    monkeypatch.setenv("GROUNDWIRE_PORT", "9000")
    monkeypatch.setenv("GROUNDWIRE_IDLE_SECONDS", "5")
    monkeypatch.setenv("GROUNDWIRE_KAFKA", "a:1,b:2")
    settings = load_settings({"port": "9001", "idle_seconds": None})
    assert (settings.port, settings.limits.idle_seconds) == (9001, 5)
    assert settings.connection.client_options()["bootstrap_servers"] == ["a:1", "b:2"]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"port": "http"}, "GROUNDWIRE_PORT"),
        ({"prot": 1}, "no setting named prot"),
        ({"idle_seconds": "nan"}, "GROUNDWIRE_IDLE_SECONDS"),
        ({"kafka": "user:hunter2@broker:9092"}, "HOST:PORT"),
        ({"analyzer_min_replicas": 3}, "above analyzer_max_replicas"),
        ({"kafka": "a:1", "kafka_password": "hunter2"}, "both"),
        (
            {"kafka": "a:1", "kafka_username": "u", "kafka_password": "hunter2", "kafka_mechanism": "PLAIN"},
            "clear",
        ),
        ({"kafka": "a:1", "verdicts_topic": "groundwire.answers"}, "must differ"),
    ],
)
def test_a_wrong_setting_is_named_and_no_secret_is(overrides, message):
    with pytest.raises(SettingsError, match=message) as error:
        load_settings(overrides)
    assert "hunter2" not in str(error.value)


def test_only_serving_off_loopback_needs_a_key(monkeypatch):
    from groundwire.services.cluster.app import build

    monkeypatch.setenv("GROUNDWIRE_HOST", "0.0.0.0")
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it tried to listen"))
    assert load_settings().api_key is None
    refused = CliRunner().invoke(serve)
    assert refused.exit_code == 2 and "GROUNDWIRE_API_KEY" in refused.output
    with pytest.raises(SettingsError, match="GROUNDWIRE_API_KEY"):
        build({})


def test_callers_wait_longer_than_the_service_takes_to_give_up():
    settings = load_settings()
    hung_detector = settings.detector_attempts * settings.detector_seconds
    assert settings.verdict_seconds > 1.25 * max(settings.limits.overload_seconds, hung_detector)


def test_the_most_replicas_allowed_fit_on_the_machine():
    settings = load_settings({"kafka": "a:1", "analyzer_max_replicas": 3, "detector_max_replicas": 2})
    found = shares(settings, 3, {"CPU": 2, "GPU": 1})
    assert 1 < 3 * found["analyzer_cpus"] + 6 * found["detector_cpus"] < 2
    assert 0.5 < 3 * found["analyzer_gpus"] + 6 * found["detector_gpus"] < 1


@pytest.mark.parametrize(
    ("streams", "lag", "replicas"), [(0, 0, 1), (15, 10, 3), (1, 200, 4), (500, 0, 6), (0, 10**9, 6)]
)
def test_analyzers_follow_streams_and_lag_up_to_the_partition_count(streams, lag, replicas):
    class Context:
        def __init__(self):
            figures = {"open_streams": streams, "lag": lag, "partition_count": 6}
            self.aggregated_metrics = {name: {"a": value, "b": value} for name, value in figures.items()}

    assert StreamsAndLag(target_streams=10, target_lag=100)(Context()) == (replicas, {})


def test_a_serve_config_builds_the_application(tiny):
    from ray._common.utils import import_attr
    from ray.serve._private.api import call_user_app_builder_with_args_if_necessary
    from ray.serve._private.build_app import build_app

    builder = import_attr("groundwire.services.cluster.app:build")
    args = {"bundle": str(tiny.folder), "kafka": "a:1", "analyzer_max_replicas": 4, "detector_gpus": 0.25}
    built = build_app(
        call_user_app_builder_with_args_if_necessary(builder, args),
        name="groundwire",
        make_deployment_handle=lambda deployment, _: deployment.name,
    )
    found = {deployment.name: deployment for deployment in built.deployments}
    assert found.keys() == {"Ingress", "Analyzer", "Entailment", "Aligner"}
    assert found["Aligner"].ray_actor_options["num_gpus"] == 0.25
    assert found["Analyzer"]._deployment_config.autoscaling_config.max_replicas == 4
    with pytest.raises(SettingsError, match="GROUNDWIRE_KAFKA_PASSWORD"):
        builder(args | {"kafka_password": "hunter2"})
