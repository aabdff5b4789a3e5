"""`groundwire serve`."""

import signal
import socket
from typing import Any

import click

from groundwire.services.cli.kafka_errors import explained
from groundwire.services.cli.setting_options import setting_options, settings_from
from groundwire.services.settings import Settings, SettingsError, describe

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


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
    from groundwire.services.telemetry.sdk import check_variables
    from groundwire.streaming.log.topics import create_topics

    try:
        settings.require_key_off_loopback()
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
            create_topics(settings.connection, settings.partitions)

    from groundwire.detectors.bundle.bundle import Bundle, BundleError

    try:
        Bundle.open(settings.bundle)
    except BundleError as error:
        raise click.UsageError(str(error)) from None


def _serve(settings: Settings, overrides: dict[str, Any]) -> None:
    import ray
    from ray import serve

    from groundwire.detectors.bundle.bundle import Bundle
    from groundwire.services.cluster.app import build
    from groundwire.services.cluster.shares import shares

    roles = Bundle.open(settings.bundle).manifest.profile.roles
    overrides |= shares(settings, len(roles), ray.cluster_resources())
    try:
        for number in _STOP_SIGNALS:  # after `ray.init`, which sets a handler that would not drain
            signal.signal(number, signal.default_int_handler)
        serve.start(
            http_options={"host": settings.host, "port": settings.port},
            logging_config={"enable_access_log": False, "log_level": "WARNING"},
        )
        serve.run(build(overrides), name="groundwire")
        source = f", judging {c.answers_topic} at {c.address}" if (c := settings.connection) else ""
        click.echo(f"Groundwire is ready on http://{settings.host}:{settings.port}{source}", err=True)
        while True:
            signal.pause()
    except KeyboardInterrupt:
        click.echo("Draining.", err=True)
    except RuntimeError as error:
        raise click.ClickException(f"the service did not start: {error}") from None
    finally:
        serve.shutdown()
