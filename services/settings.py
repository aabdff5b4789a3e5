"""Every setting, defined once. The setting `port` is the variable GROUNDWIRE_PORT and the option `--port`."""

import os
from collections.abc import Iterator, Mapping
from ipaddress import IPv6Address, ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

import msgspec
from msgspec import Meta, Struct

from groundwire.streaming.client.repair import Attempts, ReplyPolicy
from groundwire.streaming.events import Threshold
from groundwire.streaming.limits import Count, Limits, Seconds
from groundwire.streaming.log.connection import Connection, Secret

Url = Annotated[str, Meta(pattern=r"^https?://[^\s/@?#]+([/?][^\s#]*)?\Z")]
Share = Annotated[float, Meta(ge=0)]
Group = TypeVar("Group", bound=Struct)


class SettingsError(ValueError):
    pass


def is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host == "localhost"
    return ((address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address).is_loopback


class Settings(Struct, frozen=True, kw_only=True):
    bundle: Annotated[str, Meta(description="A shipped bundle's name, or a bundle's folder.")] = "small"
    precision: Annotated[
        Literal["fast", "exact"],
        Meta(
            description="`fast` rounds to what the processor does best. `exact` repeats its scores to 1e-4."
        ),
    ] = "fast"
    threshold: Annotated[
        Threshold | None, Meta(description="The threshold of a stream that names none. Unset: the bundle's.")
    ] = None
    host: Annotated[str, Meta(description="The address that HTTP listens on.")] = "127.0.0.1"
    port: Annotated[int, Meta(ge=1, le=65_535, description="The HTTP port.")] = 8400
    api_key: Annotated[
        Secret | None, Meta(description="The key that HTTP callers must send. Required off loopback.")
    ] = None
    tenants: Annotated[
        str | None, Meta(description="A TOML file of more keys, each with a name and a policy of its own.")
    ] = None
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        Meta(description="The least level that replicas log. At info there is a line for each stream."),
    ] = "info"
    body_bytes: Annotated[Count, Meta(description="The largest HTTP body or WebSocket message.")] = 8_000_000
    # Longer than the service takes to give up on an overload or a hung detector, so that its reason is heard.
    verdict_seconds: Annotated[
        Seconds, Meta(description="How long an HTTP caller waits for a verdict that is owed.")
    ] = 90.0

    upstream: Annotated[
        Url | None,
        Meta(description="The base URL of the LLM API to guard, as in http://llm:8000/v1."),
    ] = None
    upstream_api_key: Annotated[
        Secret | None, Meta(description="The upstream's key. Unset: each caller's own is passed on.")
    ] = None
    upstream_seconds: Annotated[Seconds, Meta(description="How long the upstream may be silent.")] = 600.0
    proxy_policy: Annotated[
        ReplyPolicy, Meta(description="The policy of a chat request that names none.")
    ] = "flag"
    proxy_repair_attempts: Annotated[
        Attempts,
        Meta(description="Under `repair`, how often the upstream is asked to go on before blocking."),
    ] = 2
    proxy_fallback: Annotated[
        str | None, Meta(description="A sentence to send in place of what is blocked or unverified.")
    ] = None
    proxy_fail_open: Annotated[
        bool, Meta(description="Pass on a chat answer that could not be checked, marked unverified.")
    ] = False
    proxy_shadow: Annotated[
        bool,
        Meta(description="Change and delay no reply. Verdicts go only to telemetry, the console and Kafka."),
    ] = False
    proxy_pasted_context: Annotated[
        bool, Meta(description="Count context that a template put in a user's message as evidence.")
    ] = True
    proxy_reasoning_first: Annotated[
        bool, Meta(description="The upstream's answers begin with reasoning that has only its closing tag.")
    ] = False

    judge: Annotated[
        Url | None,
        Meta(description="The base URL of an OpenAI-compatible LLM that settles doubt. Text is sent to it."),
    ] = None
    judge_model: Annotated[str | None, Meta(description="The judge's model.")] = None
    judge_api_key: Annotated[Secret | None, Meta(description="The judge's key.")] = None
    judge_share: Annotated[
        Threshold, Meta(description="The share of sentences that the judge should get. 1 sends them all.")
    ] = 0.2
    judge_seconds: Annotated[
        Seconds, Meta(description="How long the judge may take over a sentence, with retries.")
    ] = 10.0
    judge_calls: Annotated[Count, Meta(description="The most calls to the judge at a time.")] = 64

    review_db: Annotated[
        str | None, Meta(description="A SQLite file that keeps streams, with their text, for review.")
    ] = None
    review_sample: Annotated[
        Annotated[float, Meta(ge=0, le=1)], Meta(description="The share of grounded streams that is kept.")
    ] = 0.05
    review_days: Annotated[
        Annotated[float, Meta(gt=0, le=36_500)], Meta(description="How long a stream and its label are kept.")
    ] = 30.0
    review_megabytes: Annotated[
        Count, Meta(description="The file's largest size. The oldest streams go first, labelled ones last.")
    ] = 1024

    group: Annotated[str, Meta(min_length=1, description="The Analyzers' consumer group.")] = "groundwire"
    partitions: Annotated[Count, Meta(description="Partitions of each topic that has to be created.")] = 12
    retention_hours: Annotated[
        Count, Meta(description="How long each topic that has to be created keeps its records.")
    ] = 168
    session_seconds: Annotated[
        Seconds, Meta(description="How long Kafka waits for a silent Analyzer before moving its streams.")
    ] = 6.0

    cache_megabytes: Annotated[
        Count | None,
        Meta(description="An Analyzer's key-value cache. Unset: 4096, or what its share of a GPU leaves."),
    ] = None
    detector_seconds: Annotated[
        Seconds, Meta(description="How long one call to a sentence detector may take.")
    ] = 20.0
    detector_attempts: Annotated[
        Count, Meta(description="Calls to a sentence detector before its streams end unverified.")
    ] = 3

    analyzer_min_replicas: Annotated[Count, Meta(description="The fewest Analyzer replicas.")] = 1
    analyzer_max_replicas: Annotated[
        Count, Meta(description="The most Analyzer replicas. The partition count caps it.")
    ] = 1
    analyzer_target_streams: Annotated[
        Count, Meta(description="Open streams for each Analyzer replica that scaling aims at.")
    ] = 32
    analyzer_target_lag: Annotated[
        Count, Meta(description="Unread records for each Analyzer replica that scaling aims at.")
    ] = 5_000
    analyzer_cpus: Annotated[
        Share | None, Meta(description="Cores, and so torch threads, for each Analyzer. Unset: a share.")
    ] = None
    analyzer_gpus: Annotated[
        Share | None, Meta(description="The fraction of a GPU for each Analyzer. Unset: a share.")
    ] = None
    detector_min_replicas: Annotated[Count, Meta(description="The fewest of each sentence detector.")] = 1
    detector_max_replicas: Annotated[Count, Meta(description="The most of each sentence detector.")] = 1
    detector_cpus: Annotated[
        Share | None,
        Meta(description="Cores, and so torch threads, for each sentence detector. Unset: a share."),
    ] = None
    detector_gpus: Annotated[
        Share | None, Meta(description="The fraction of a GPU for each sentence detector. Unset: a share.")
    ] = None
    ingress_min_replicas: Annotated[Count, Meta(description="The fewest HTTP replicas.")] = 1
    ingress_max_replicas: Annotated[Count, Meta(description="The most HTTP replicas.")] = 1
    upscale_seconds: Annotated[Seconds, Meta(description="How long load stays high before scaling up.")] = (
        10.0
    )
    downscale_seconds: Annotated[
        Seconds, Meta(description="How long load stays low before scaling down.")
    ] = 300.0
    shutdown_seconds: Annotated[
        Seconds, Meta(description="How long a replica that is told to stop may finish its open requests.")
    ] = 25.0

    # Their fields are settings too, under their own names.
    limits: Limits = Limits()
    connection: Connection | None = None  # None without `kafka`

    @property
    def cache_bytes(self) -> int | None:
        return self.cache_megabytes and self.cache_megabytes << 20

    def require_key_off_loopback(self) -> None:
        """For whatever serves HTTP. A client may share its environment, and needs no key."""
        if not (self.api_key or self.tenants) and not is_loopback(self.host):
            raise SettingsError("a host that is not loopback needs an API key: set GROUNDWIRE_API_KEY")

    def __post_init__(self) -> None:
        if self.judge and not self.judge_model:
            raise ValueError("judge needs judge_model")
        for kind in ("analyzer", "detector", "ingress"):
            if getattr(self, f"{kind}_min_replicas") > getattr(self, f"{kind}_max_replicas"):
                raise ValueError(f"{kind}_min_replicas is above {kind}_max_replicas")


class Setting(NamedTuple):
    name: str
    type: Any
    default: Any
    description: str

    @property
    def variable(self) -> str:
        return f"GROUNDWIRE_{self.name.upper()}"

    @property
    def is_secret(self) -> bool:
        return Secret in get_args(get_args(self.type)[0])


def describe(*groups: type[Struct]) -> Iterator[Setting]:
    """The settings of these structs, or all of them."""
    for group in groups or (Settings, Connection, Limits):
        for field in msgspec.structs.fields(group):
            if field.name not in ("limits", "connection"):
                default = None if field.required else field.default
                yield Setting(field.encode_name, field.type, default, get_args(field.type)[-1].description)


def load_settings(overrides: Mapping[str, Any] | None = None) -> Settings:
    """Overrides, by setting name, win over the environment. None and "" mean not set."""
    given = {name: value for name, value in (overrides or {}).items() if value not in (None, "")}
    if unknown := given.keys() - {setting.name for setting in describe()}:
        raise SettingsError(f"there is no setting named {', '.join(sorted(unknown))}")
    has_kafka = "kafka" in given or os.environ.get("GROUNDWIRE_KAFKA")
    return msgspec.structs.replace(
        _load(Settings, given),
        limits=_load(Limits, given),
        connection=_load(Connection, given) if has_kafka else None,
    )


def _load(group: type[Group], given: Mapping[str, Any]) -> Group:
    values = {
        setting.name: given.get(setting.name, _from_environment(setting)) for setting in describe(group)
    }
    values = {name: value for name, value in values.items() if value is not None}
    try:
        return msgspec.convert(values, group, strict=False, dec_hook=lambda _, v: v and Secret(v))
    except msgspec.ValidationError as error:
        fault, _, place = str(error).partition(" - at `$.")
        if setting := next((s for s in describe(group) if s.name == place.rstrip("`")), None):
            fault = f"{setting.name} ({setting.variable}) is not valid: {fault}. {setting.description}"
        raise SettingsError(fault) from None


def _from_environment(setting: Setting) -> str | None:
    """A secret may also be in the file that its variable with _FILE names."""
    if setting.is_secret and (path := os.environ.get(f"{setting.variable}_FILE")):
        try:
            return Path(path).read_text("utf-8").rstrip("\r\n")
        except (OSError, UnicodeError) as error:
            raise SettingsError(f"{setting.variable}_FILE cannot be read: {type(error).__name__}") from None
    return os.environ.get(setting.variable) or None
