"""A real Apache Kafka, of one node or three."""

import os
import socket
import subprocess
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path
from random import SystemRandom

import psutil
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
# Above Ray's workers' ports, and below those that the kernel may give away before the server binds.
_PORTS = range(20_000, 32_000)
_SECURITY = """
listeners={listeners}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
sasl.enabled.mechanisms=SCRAM-SHA-512,OAUTHBEARER
listener.name.sasl_ssl.oauthbearer.sasl.jaas.config=\\
  org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required \\
  unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";
listener.name.sasl_ssl.oauthbearer.connections.max.reauth.ms=3600000
listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config=\\
  org.apache.kafka.common.security.scram.ScramLoginModule required;
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
"""
_MEMBER = """
node.id={number}
controller.quorum.voters={voters}
offsets.topic.replication.factor=3
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
"""


def free_port(following=0):
    """A free port, with that many free ones after it."""
    while True:
        with ExitStack() as held:
            port = SystemRandom().choice(_PORTS)
            try:
                for step in range(following + 1):
                    held.enter_context(socket.create_server(("127.0.0.1", port + step)))
            except OSError:
                continue
            return port


class Node:
    """One process of Kafka, on `port`. Its controller takes the next."""

    def __init__(self, folder, port, properties, heap="512m"):
        self.port, self.address = port, f"127.0.0.1:{port}"
        self._folder, self._heap = folder, heap
        folder.mkdir(exist_ok=True)
        (folder / "broker.properties").write_text(properties)

    def launch(self):
        environment = {
            **os.environ,
            "KAFKA_DATA": str(self._folder / "data"),
            "KAFKA_PROPERTIES": str(self._folder / "broker.properties"),
            "KAFKA_HEAP": self._heap,
        }
        self._process = psutil.Popen(
            [_SCRIPT, str(self.port)], env=environment, stdout=subprocess.PIPE, text=True
        )

    def wait(self):
        assert any("listening" in line for line in self._process.stdout), "Kafka did not start"

    def start(self):
        self.launch()
        self.wait()

    def stop(self):
        self._process.terminate()
        self._process.communicate(timeout=120)

    def kill(self):
        """With no chance to hand its partitions over."""
        if self._process.poll() is None:
            for child in self._process.children():
                with suppress(psutil.NoSuchProcess):
                    child.kill()
        self._process.communicate(timeout=120)


def _new_topics(address, partitions):
    name = uuid.uuid4().hex[:8]
    connection = Connection(address, f"{name}.answers", f"{name}.verdicts", f"{name}.rejected")
    create_topics(connection, partitions)
    return connection


class Broker(Node):
    """It also listens with TLS and SASL, two ports up. A token is a JWT with no signature."""

    def __init__(self, folder):
        port, self.authority = free_port(following=2), trustme.CA()
        self.authority.cert_pem.write_to_path(folder / "ca.pem")
        certificate = self.authority.issue_cert("127.0.0.1")
        key = load_pem_private_key(certificate.private_key_pem.bytes(), None)
        pkcs8 = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        (folder / "broker.pem").write_bytes(pkcs8 + certificate.cert_chain_pems[0].bytes())
        ports = enumerate(("PLAINTEXT", "CONTROLLER", "SASL_SSL"), port)
        listeners = ",".join(f"{name}://127.0.0.1:{own}" for own, name in ports)
        super().__init__(folder, port, _SECURITY.format(listeners=listeners, folder=folder))
        self.tls_settings = {"kafka": f"127.0.0.1:{port + 2}", "kafka_ca_file": str(folder / "ca.pem")}

    def secure_settings(self):
        """With a new user, whose password is the second value."""
        user, password = uuid.uuid4().hex[:8], uuid.uuid4().hex
        with KafkaAdminClient(bootstrap_servers=self.address) as admin:
            admin.alter_user_scram_credentials(
                [UserScramCredentialUpsertion(user, "SCRAM-SHA-512", password)]
            )
        return self.tls_settings | {"kafka_username": user}, password

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def connection(self, partitions=4):
        """Three new topics."""
        return _new_topics(self.address, partitions)


class ThreeBrokers:
    """Each is a controller too, so any one may be lost."""

    def __init__(self, folder):
        first = free_port(following=5)
        ports = {number: first + 2 * (number - 1) for number in (1, 2, 3)}
        voters = ",".join(f"{number}@127.0.0.1:{port + 1}" for number, port in ports.items())
        self.nodes = {
            number: Node(folder / str(number), port, _MEMBER.format(number=number, voters=voters), "256m")
            for number, port in ports.items()
        }
        self.address = ",".join(node.address for node in self.nodes.values())

    def __enter__(self):
        with ExitStack() as started:
            for node in self.nodes.values():
                node.launch()  # none is ready before a second is up
                started.callback(node.kill)
            for node in self.nodes.values():
                node.wait()
            self._started = started.pop_all()
        return self

    def __exit__(self, *_):
        self._started.close()

    def connection(self, partitions=6):
        """Three new topics."""
        return _new_topics(self.address, partitions)
