"""`groundwire serve`."""

import signal
import socket
import time
from contextlib import suppress
from typing import Any

import click

from groundwire.services.cli.kafka_errors import explained
from groundwire.services.cli.setting_options import setting_options, settings_from
from groundwire.services.settings import Settings, SettingsError, describe

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_READY_CHECK_SECONDS, _CUTTING_SECONDS = 0.1, 5


@click.command("serve")
@setting_options(describe())
def command(**options: Any) -> None:
    """Run the service on a private Ray cluster on this machine.

    With --kafka it judges the answers topic, and creates the topics that are missing. It serves HTTP either
    way. Each option is also a variable: --kafka is GROUNDWIRE_KAFKA. Secrets are variables only, such as
    GROUNDWIRE_KAFKA_PASSWORD, or files, such as GROUNDWIRE_KAFKA_PASSWORD_FILE. SIGTERM and Ctrl-C drain.
    """
    from groundwire.services.cluster.local import local_ray

    settings = settings_from(options)
    _check_surroundings(settings)
    with local_ray():
        _serve(settings, {name: value for name, value in options.items() if value is not None})


def _check_surroundings(settings: Settings) -> None:
    """What would otherwise fail half a minute later, in a replica's log."""
    from groundwire.services.review.store import ReviewStore
    from groundwire.services.telemetry.sdk import check_variables
    from groundwire.services.tenants import read_tenants

    try:
        settings.require_key_off_loopback()
        read_tenants(settings.tenants, settings.api_key)
        if settings.review_db:
            ReviewStore(settings).close()
        check_variables()
    except SettingsError as error:
        raise click.UsageError(str(error)) from None
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise click.ClickException(
            f"cannot listen on {settings.host}:{settings.port}: {error.strerror}"
        ) from None
    if settings.connection:
        with explained(settings.connection):
            _try_kafka(settings)

    from groundwire.detectors.bundle.bundle import Bundle

    try:
        decision = Bundle.open(settings.bundle).manifest.decision
        if settings.judge:
            decision.doubt(settings.judge_share)
    except ValueError as error:
        raise click.UsageError(str(error)) from None


def _try_kafka(settings: Settings) -> None:
    from groundwire.services.cluster.patience import create_topics
    from groundwire.streaming.log.topics import is_away

    try:
        create_topics(settings)
    except Exception as error:
        if not is_away(error):
            raise
        click.echo(f"Waiting for Kafka: {error}", err=True)


def _serve(settings: Settings, overrides: dict[str, Any]) -> None:
    import ray
    from ray import serve
    from ray.exceptions import RayError
    from ray.serve.exceptions import RayServeException

    from groundwire.detectors.bundle.bundle import Bundle
    from groundwire.services.cluster.app import build
    from groundwire.services.cluster.shares import shares

    roles = Bundle.open(settings.bundle).manifest.profile.roles
    overrides |= shares(settings, len(roles), ray.cluster_resources())
    ingress = None
    try:
        for number in _STOP_SIGNALS:  # after `ray.init`, which sets a handler that would not drain
            signal.signal(number, signal.default_int_handler)
        serve.start(
            http_options={"host": settings.host, "port": settings.port},
            logging_config={"enable_access_log": False, "log_level": "WARNING"},
        )
        ingress = serve.run(build(overrides), name="groundwire")
        while not ingress.ready.remote().result():
            time.sleep(_READY_CHECK_SECONDS)
        source = f", judging {c.answers_topic} at {c.address}" if (c := settings.connection) else ""
        click.echo(f"Groundwire is ready on http://{settings.host}:{settings.port}{source}", err=True)
        while True:
            signal.pause()
    except KeyboardInterrupt:
        click.echo("Draining.", err=True)
        # Serve's own shutdown would cut every open connection at once. A second signal skips this.
        with suppress(KeyboardInterrupt, TimeoutError, RayError, RayServeException):
            if ingress:
                ingress.broadcast("drain").results(timeout_s=settings.shutdown_seconds + _CUTTING_SECONDS)
    except (RuntimeError, RayError) as error:
        raise click.ClickException(f"the service did not start: {getattr(error, 'cause', error)}") from None
    finally:
        serve.shutdown()
