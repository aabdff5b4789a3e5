"""A real one-node Apache Kafka."""

import os
import socket
import subprocess
import uuid
from contextlib import ExitStack
from pathlib import Path

import trustme
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
)
from kafka import KafkaAdminClient
from kafka.admin import UserScramCredentialUpsertion

from groundwire.streaming.log.connection import Connection
from groundwire.streaming.log.topics import create_topics

_SCRIPT = Path(__file__).parents[2] / "deploy" / "local-kafka.sh"
_SECURITY = """
listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
sasl.enabled.mechanisms=SCRAM-SHA-512
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
  org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
"""


def free_port(following=0):
    """A free port, with that many free ones after it."""
    while True:
        with ExitStack() as held:
            port = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            try:
                for step in range(following):
                    held.enter_context(socket.create_server(("127.0.0.1", port + step + 1)))
            except (OSError, OverflowError):
                continue
            return port


class Broker:
    """It also listens with TLS and SCRAM, two ports up."""

    def __init__(self, folder):
        self.port = free_port(following=2)
        self.address = f"127.0.0.1:{self.port}"
        self._folder = folder
        authority = trustme.CA()
        authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate = authority.issue_cert("127.0.0.1")
        key = load_pem_private_key(certificate.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / "broker.pem").write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
        ports = enumerate(("PLAINTEXT", "CONTROLLER", "SASL_SSL"), self.port)
        listeners = ",".join(f"{name}://127.0.0.1:{port}" for port, name in ports)
        (folder / "broker.properties").write_text(_SECURITY.format(listeners=listeners, folder=folder))

    def secure_settings(self):
        """With a new user, whose password is the second value."""
        user, password = uuid.uuid4().hex[:8], uuid.uuid4().hex
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion(user, "SCRAM-SHA-512", password)]
            )
        address, authority = f"127.0.0.1:{self.port + 2}", str(self._folder / "ca.pem")
        return {"kafka": address, "kafka_ca_file": authority, "kafka_username": user}, password

    def start(self):
        environment = {
            **os.environ,
            "KAFKA_DATA": str(self._folder / "data"),
            "KAFKA_PROPERTIES": str(self._folder / "broker.properties"),
        }
        self._process = subprocess.Popen(
            [_SCRIPT, str(self.port)], env=environment, stdout=subprocess.PIPE, text=True
        )
        assert any("listening" in line for line in self._process.stdout), "Kafka did not start"

    def stop(self):
        self._process.terminate()
        self._process.communicate(timeout=120)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def connection(self, partitions=4):
        """Three new topics."""
        name = uuid.uuid4().hex[:8]
        connection = Connection(self.address, f"{name}.answers", f"{name}.verdicts", f"{name}.rejected")
        create_topics(connection, partitions)
        return connection
