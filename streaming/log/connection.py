"""Where Kafka is, which topics to use, and how to authenticate."""

import logging
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

Topic = Annotated[str, Meta(pattern=r"^[A-Za-z0-9._-]{1,249}\Z")]
_TOKEN_MECHANISMS = ("OAUTHBEARER", "AWS_MSK_IAM")  # whoever sees a token can use it, so they turn TLS on
_IDLE_MS = 180_000  # Event Hubs drops a connection silently after 240 s
# At DEBUG these hold whole requests, and so tokens and users' text.
_WIRE_LOGS = ("kafka.protocol.parser", "kafka.net.connection", "kafka.producer")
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
    username: Annotated[
        str | None, Meta(description="The SASL user, or the OAuth client's id. Turns SASL on.")
    ] = field(default=None, name="kafka_username")
    password: Annotated[
        Secret | None, Meta(description="The SASL password, or the OAuth client's secret.")
    ] = field(default=None, name="kafka_password")
    mechanism: Annotated[
        Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN", "OAUTHBEARER", "AWS_MSK_IAM"],
        Meta(description="The SASL mechanism."),
    ] = field(default="SCRAM-SHA-512", name="kafka_mechanism")
    token_url: Annotated[
        Annotated[str, Meta(pattern=r"^(https://\S+|http://(localhost|127\.0\.0\.1)(:\d+)?(/\S*)?)\Z")]
        | None,
        Meta(description="For OAUTHBEARER: where the client's id and secret get a token."),
    ] = field(default=None, name="kafka_token_url")
    token_scope: Annotated[str | None, Meta(description="The scope to ask for there.")] = field(
        default=None, name="kafka_token_scope"
    )
    token_file: Annotated[
        str | None,
        Meta(description="For OAUTHBEARER: a file with the token, which is read for each connection."),
    ] = field(default=None, name="kafka_token_file")
    token_extensions: Annotated[
        Annotated[str, Meta(pattern=r"^[A-Za-z]+=[^,=\s]+(,[A-Za-z]+=[^,=\s]+)*\Z")] | None,
        Meta(description="SASL extensions to send with the token: NAME=VALUE, with commas between."),
    ] = field(default=None, name="kafka_token_extensions")

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("SASL needs both kafka_username and kafka_password")
        if self.key_file and not self.cert_file:
            raise ValueError("kafka_key_file needs kafka_cert_file")
        if self.username and self.mechanism == "PLAIN" and not self._encrypted:
            raise ValueError("SASL PLAIN would send the password in the clear: set kafka_tls")
        if self.mechanism == "OAUTHBEARER" and not (self.token_file or (self.token_url and self.username)):
            raise ValueError(
                "OAUTHBEARER needs kafka_token_file, or kafka_token_url with a user and password"
            )
        if (self.token_file or self.token_url) and self.mechanism != "OAUTHBEARER":
            raise ValueError("a token needs kafka_mechanism OAUTHBEARER")
        if len({self.answers_topic, self.verdicts_topic, self.rejected_topic}) < 3:
            raise ValueError("the answers, verdicts and rejected topics must differ")

    @property
    def _encrypted(self) -> bool:
        return bool(self.tls or self.ca_file or self.cert_file or self.mechanism in _TOKEN_MECHANISMS)

    def client_options(self) -> dict[str, Any]:
        """Keyword arguments for kafka-python's consumer, producer and admin client alike."""
        for log in map(logging.getLogger, _WIRE_LOGS):
            log.setLevel(log.level or max(logging.INFO, log.getEffectiveLevel()))
        has_sasl, tokens = self.username or self.mechanism in _TOKEN_MECHANISMS, None
        if self.mechanism == "OAUTHBEARER":
            from groundwire.streaming.log.tokens import token_provider

            tokens = token_provider(self)
        return {
            "bootstrap_servers": self.address.split(","),
            "bootstrap_timeout_ms": 10_000,
            "reconnect_backoff_max_ms": 1_000,  # its default sleeps through 30 s of a restarted broker
            "connections_max_idle_ms": _IDLE_MS,
            "metadata_max_age_ms": _IDLE_MS,
            "security_protocol": ("SASL_" if has_sasl else "") + ("SSL" if self._encrypted else "PLAINTEXT"),
            "sasl_oauth_token_provider": tokens,
            "ssl_cafile": self.ca_file,
            "ssl_certfile": self.cert_file,
            "ssl_keyfile": self.key_file,
            "sasl_mechanism": self.mechanism if has_sasl else None,
            "sasl_plain_username": self.username,
            "sasl_plain_password": self.password,
        }
