"""The first connection to Kafka, which tells a refusal from a broker that is away."""

import time
from contextlib import closing
from itertools import cycle
from typing import Any

from kafka.errors import KafkaConfigurationError, KafkaTimeoutError, RetriableError
from kafka.net.manager import KafkaConnectionManager
from kafka.net.selector import NetworkSelector

from groundwire.streaming.log.connection import Connection

_PATIENCE_SECONDS = 10
_TLS_REFUSALS = ("CERTIFICATE", "ALERT")  # in OpenSSL's names for them


class _Manager(KafkaConnectionManager):  # type: ignore[misc]
    """kafka-python drops the bytes that arrive together with a hang-up, and a refusal often does."""

    async def _build_transport(self, node: Any, timeout_at: float | None = None) -> Any:
        transport = await super()._build_transport(node, timeout_at)
        receive = transport._sock_recv

        def bytes_first() -> tuple[bytes, Exception | None]:
            received, error = receive()
            return received, None if received else error

        transport._sock_recv = bytes_first
        return transport


def make_contact(connection: Connection) -> None:
    """Raises a refusal at once. A kafka-python client would retry it, and then say only that time is up."""
    with (
        closing(NetworkSelector()) as network,
        closing(_Manager(network, **connection.client_options())) as manager,
    ):
        deadline, brokers = time.monotonic() + _PATIENCE_SECONDS, manager.cluster.bootstrap_brokers()
        for attempt, broker in enumerate(cycle(brokers), 1):
            time.sleep(manager.connection_delay(broker.node_id))
            try:
                network.run(_connect, manager, broker.node_id)
                return
            except (RetriableError, ConnectionError) as error:
                if any(name in str(error) for name in _TLS_REFUSALS):
                    raise KafkaConfigurationError(f"TLS failed: {error}") from None
                if attempt >= len(brokers) and time.monotonic() > deadline:
                    raise KafkaTimeoutError(f"no broker answers: {error}") from None
                manager.update_backoff(broker.node_id)
            except AttributeError:
                if connection.mechanism != "AWS_MSK_IAM":
                    raise
                raise KafkaConfigurationError("AWS_MSK_IAM found no AWS credentials") from None


async def _connect(manager: KafkaConnectionManager, broker: str) -> None:
    await manager.get_connection(broker, refresh_metadata_on_err=False)
