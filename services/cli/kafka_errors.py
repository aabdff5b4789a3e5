"""Says in one line why Kafka could not be used."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from groundwire.streaming.log.connection import Connection


@contextmanager
def explained(connection: Connection) -> Iterator[None]:
    from kafka.errors import KafkaError

    try:
        yield
    except BrokenPipeError:
        raise  # standard output's reader has left, which click handles
    except (KafkaError, OSError) as error:
        raise click.ClickException(
            f"cannot use Kafka at {connection.address}: {error}\n"
            "Check the address, and the TLS and SASL settings. deploy/local-kafka.sh runs a broker here."
        ) from None
