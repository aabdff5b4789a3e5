"""Where Kafka is, which topics to use, and how to authenticate."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Topic = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
_HOST_AND_PORT = r"[^\s,/@]+:\d{1,5}"


class Secret(str):
    """A string that a printed configuration does not show."""

    def __repr__(self) -> str:
        return "<secret>"


class Connection(Struct, frozen=True):
    """Each field's encoded name is the name of its setting."""

    address: Annotated[
        str,
        Meta(
            pattern=rf"^{_HOST_AND_PORT}(,{_HOST_AND_PORT})*\Z",
            description="Kafka brokers: HOST:PORT, or several with commas between.",
        ),
    ] = field(name="kafka")
    answers_topic: Annotated[Topic, Meta(description="The topic of answers, in.")] = "groundwire.answers"
    verdicts_topic: Annotated[Topic, Meta(description="The topic of verdicts, out.")] = "groundwire.verdicts"
    rejected_topic: Annotated[Topic, Meta(description="The topic for records that belong to no stream.")] = (
        "groundwire.rejected"
    )
    tls: Annotated[bool, Meta(description="Connect to Kafka with TLS, and verify its certificate.")] = field(
        default=False, name="kafka_tls"
    )
    ca_file: Annotated[
        str | None, Meta(description="PEM authorities to trust, in place of the system's. Turns TLS on.")
    ] = field(default=None, name="kafka_ca_file")
    cert_file: Annotated[str | None, Meta(description="A PEM client certificate. Turns TLS on.")] = field(
        default=None, name="kafka_cert_file"
    )
    key_file: Annotated[str | None, Meta(description="The client certificate's PEM key.")] = field(
        default=None, name="kafka_key_file"
    )
    username: Annotated[str | None, Meta(description="The SASL user. Turns SASL on.")] = field(
        default=None, name="kafka_username"
    )
    password: Annotated[Secret | None, Meta(description="The SASL password.")] = field(
        default=None, name="kafka_password"
    )
    mechanism: Annotated[
        Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"], Meta(description="The SASL mechanism.")
    ] = field(default="SCRAM-SHA-512", name="kafka_mechanism")

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("SASL needs both kafka_username and kafka_password")
        if self.key_file and not self.cert_file:
            raise ValueError("kafka_key_file needs kafka_cert_file")
        if self.username and self.mechanism == "PLAIN" and not self._encrypted:
            raise ValueError("SASL PLAIN would send the password in the clear: set kafka_tls")
        if len({self.answers_topic, self.verdicts_topic, self.rejected_topic}) < 3:
            raise ValueError("the answers, verdicts and rejected topics must differ")

    @property
    def _encrypted(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file)

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for kafka-python's consumer, producer and admin client alike."""
        return {
            "bootstrap_servers": self.address.split(","),
            "bootstrap_timeout_ms": 10_000,
            "reconnect_backoff_max_ms": 1_000,  # its default sleeps through 30 s of a restarted broker
            "security_protocol": ("SASL_" if self.username else "")
            + ("SSL" if self._encrypted else "PLAINTEXT"),
            "ssl_cafile": self.ca_file,
            "ssl_certfile": self.cert_file,
            "ssl_keyfile": self.key_file,
            "sasl_mechanism": self.mechanism if self.username else None,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }
