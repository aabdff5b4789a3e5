"""Each way of signing in to a real broker, and what a refusal looks like."""

import os
import subprocess
import time

import pytest
from kafka.errors import (
    KafkaConnectionError,
    KafkaError,
    UnsupportedSaslMechanismError,
)

from benchmarks.rigs.service import GROUNDWIRE, Traffic, as_options, topic_settings, wait_until
from benchmarks.rigs.worker import SOURCES, answer_events, working
from groundwire import Guard, TransportError
from groundwire.services.settings import load_settings
from groundwire.streaming.events import Done
from groundwire.streaming.log import contact, tokens
from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.topics import create_topics, is_away
from tests.streaming.log.iam_listener import KEY_ID, REGION, SECRET_KEY, IamListener
from tests.streaming.log.token_endpoint import CLIENT, SECRET, TokenEndpoint, unsigned_token


def refusal(settings):
    with pytest.raises((KafkaError, OSError)) as caught:
        create_topics(load_settings(settings).connection, 1)
    assert not is_away(caught.value)
    return caught.value


def test_tls_and_scram_with_the_password_in_a_file(kafka, connection, tmp_path, monkeypatch, caplog):
    secure, password = kafka.secure_settings()
    (tmp_path / "password").write_text(f"{password}\n")
    monkeypatch.setenv("GROUNDWIRE_KAFKA_PASSWORD_FILE", str(tmp_path / "password"))
    settings = load_settings(topic_settings(connection) | secure)
    caplog.set_level("DEBUG")
    with Traffic(connection) as traffic, working(settings.connection):
        traffic.send(answer_events("private"))
        traffic.wait_for(Done, ["private"])
        create_topics(settings.connection, 1)
    assert "SCRAM-SHA-512" in caplog.text
    assert password not in caplog.text + repr(settings)


def test_a_wrong_password_gets_a_clear_error_that_does_not_show_it(kafka, monkeypatch):
    monkeypatch.setenv("GROUNDWIRE_KAFKA_PASSWORD", "not-the-password")
    secure = kafka.secure_settings()[0]
    result = subprocess.run(
        [GROUNDWIRE, "serve", *as_options(secure)], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 1
    assert "cannot use Kafka" in result.stderr and "invalid credentials" in result.stderr
    assert "not-the-password" not in result.stderr and "Traceback" not in result.stderr
    with pytest.raises(TransportError, match="invalid credentials"):
        Guard(**secure)


def test_a_broker_with_an_unknown_certificate_is_refused(kafka):
    secure, password = kafka.secure_settings()
    error = refusal(secure | {"kafka_ca_file": None, "kafka_tls": True, "kafka_password": password})
    assert "CERTIFICATE_VERIFY_FAILED" in str(error)


@pytest.fixture
def endpoint():
    with TokenEndpoint() as own:
        yield own
    tokens.token_provider.cache_clear()


@pytest.fixture
def oauth(kafka, connection, endpoint):
    return (
        topic_settings(connection)
        | kafka.tls_settings
        | {
            "kafka_mechanism": "OAUTHBEARER",
            "kafka_token_url": endpoint.url,
            "kafka_token_scope": "kafka",
            "kafka_token_extensions": "logicalCluster=lkc-1,identityPoolId=pool-2",
            "kafka_username": CLIENT,
            "kafka_password": SECRET,
        }
    )


def test_a_worker_and_a_guard_outlive_their_tokens(oauth, endpoint, caplog):
    endpoint.seconds = 3
    caplog.set_level("DEBUG")
    with working(load_settings(oauth).connection), Guard(**oauth) as guard:
        assert guard.check("In 1958.", SOURCES).status == "flagged"
        time.sleep(endpoint.seconds)
        assert guard.check("In 1958.", SOURCES).status == "flagged"
    assert len(endpoint.granted) > 1
    assert not any(secret in caplog.text for secret in (SECRET, SOURCES[0], *endpoint.granted))


def test_a_token_is_shared_and_serves_until_it_expires_while_its_endpoint_is_down(
    oauth, endpoint, monkeypatch
):
    connection, now = load_settings(oauth).connection, time.time()

    def token_after(seconds):
        monkeypatch.setattr(tokens, "time", lambda: now + seconds)
        return connection.client_options()["sasl_oauth_token_provider"].token()

    assert [token_after(0), token_after(299)] == endpoint.granted * 2
    endpoint.is_down = True
    assert [token_after(301), token_after(302), token_after(599)] == endpoint.granted * 3
    assert endpoint.requests == 3
    with pytest.raises(KafkaConnectionError, match="503"):
        token_after(601)
    endpoint.is_down = False
    assert token_after(602) == endpoint.granted[1]


def test_a_wrong_secret_or_scope_is_tried_once(oauth, endpoint):
    assert "kafka_token_url answered 401" in str(refusal(oauth | {"kafka_password": "wrong"}))
    assert endpoint.requests == 1
    assert "insufficient_scope" in str(refusal(oauth | {"kafka_token_scope": "mail"}))


def test_a_token_endpoint_that_is_down_is_worth_waiting_for(oauth, endpoint, monkeypatch):
    monkeypatch.setattr(contact, "_PATIENCE_SECONDS", 0)
    endpoint.is_down = True
    with pytest.raises(KafkaError, match="kafka_token_url gave no token") as caught:
        create_topics(load_settings(oauth).connection, 1)
    assert is_away(caught.value)


def test_a_token_file_is_read_afresh(kafka, connection, tmp_path):
    file = tmp_path / "token"
    settings = (
        topic_settings(connection)
        | kafka.tls_settings
        | {"kafka_mechanism": "OAUTHBEARER", "kafka_token_file": str(file)}
    )
    assert str(file) in str(refusal(settings))
    file.write_text(unsigned_token(seconds=-60))
    assert "invalid_token" in str(refusal(settings))
    file.write_text(unsigned_token() + "\n")
    assert create_topics(load_settings(settings).connection, 1) == 4


@pytest.fixture
def iam(kafka, monkeypatch, tmp_path):
    """botocore finds these made-up credentials and no others, and asks no metadata service."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    absent = str(tmp_path / "absent")
    for name, value in {
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": absent,
        "AWS_SHARED_CREDENTIALS_FILE": absent,
        "BOTO_CONFIG": absent,
        "AWS_ACCESS_KEY_ID": KEY_ID,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": REGION,
    }.items():
        monkeypatch.setenv(name, value)
    return kafka.tls_settings | {"kafka_mechanism": "AWS_MSK_IAM"}


def test_iam_signs_in_with_the_credentials_of_the_environment(kafka, iam, monkeypatch):
    with IamListener(kafka) as listener:
        settings = iam | {"kafka": listener.address}
        contact.make_contact(load_settings(settings).connection)
        assert listener.claims[0]["x-amz-credential"].startswith(KEY_ID)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another")
        assert "Access denied" in str(refusal(settings))
        assert len(listener.claims) == 2
        monkeypatch.delenv("AWS_DEFAULT_REGION")
        assert "AWS_DEFAULT_REGION" in str(refusal(settings))
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
        assert "no AWS credentials" in str(refusal(settings))


def test_a_broker_without_iam_says_so_at_the_first_try(iam, monkeypatch):
    monkeypatch.setattr(contact, "_PATIENCE_SECONDS", 0)
    for _ in range(3):  # the hang-up does not always come together with the refusal
        assert isinstance(refusal(iam), UnsupportedSaslMechanismError)


def test_idle_connections_are_closed_before_event_hubs_would_drop_them(connection, monkeypatch, caplog):
    options = connection.client_options()
    assert options["connections_max_idle_ms"] < 240_000
    sooner = options | {"connections_max_idle_ms": 2_000, "request_timeout_ms": 1_900}
    monkeypatch.setattr(Connection, "client_options", lambda _: sooner)
    caplog.set_level("INFO", "kafka.net.manager")
    with Guard(**topic_settings(connection)) as guard:
        wait_until(lambda: "Closing idle connection" in caplog.text, "a connection is closed")
        monkeypatch.undo()
        with working(connection):
            assert guard.check("In 1958.", SOURCES).status == "flagged"
