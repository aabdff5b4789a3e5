"""The keys of a shared service, each with its own policy."""

import tomllib
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from groundwire.services.settings import SettingsError
from groundwire.streaming.client.repair import ReplyPolicy
from groundwire.streaming.events import Threshold

TENANT = "groundwire.tenant"  # in a request's scope
Option = Literal[
    "policy",
    "threshold",
    "mode",
    "fail_open",
    "fallback",
    "repair_attempts",
    "pasted_context",
    "reasoning_first",
]


class NotAllowed(ValueError):
    pass


class Tenant(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^\w[\w .-]{0,63}\Z")]
    policy: ReplyPolicy | None = None
    threshold: Threshold | None = None
    fallback: str | None = None
    may_override: tuple[Option, ...] = ()
    share: Threshold = 1.0  # of `open_streams`

    def choose(self, asked: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
        """For each of the `defaults`: what the caller asked for, or else the tenant's own, or else that."""
        chosen = {}
        for name, default in defaults.items():
            own = getattr(self, name, None) or default
            chosen[name] = own if asked.get(name) is None else asked[name]
            if chosen[name] != own and name not in self.may_override:
                raise NotAllowed(f"This key may not set `{name}`.")
        return chosen

    def choose_scoring(self, policy: str | None, threshold: float | None) -> dict[str, Any]:
        """For an answer that cannot be repaired here, where `repair` therefore blocks."""
        tenant = msgspec.structs.replace(self, policy="block") if self.policy == "repair" else self
        return tenant.choose(
            {"policy": policy, "threshold": threshold}, {"policy": "flag", "threshold": None}
        )


OPERATOR = Tenant(name="", may_override=get_args(Option))  # whoever has `api_key`, or needs no key


class _Keyed(Tenant, frozen=True, kw_only=True, forbid_unknown_fields=True):
    key: Annotated[str, Meta(pattern=r"^[!-~]+\Z")]

    def __repr__(self) -> str:
        return f"Tenant({self.name!r})"


class _File(Struct, forbid_unknown_fields=True):
    tenant: Annotated[list[_Keyed], Meta(min_length=1)]


def read_tenants(path: str | None, operator_key: str | None = None) -> dict[str, Tenant]:
    """By key, with the operator's. One name may have several keys, as while a key is replaced."""
    try:
        tenants = (
            msgspec.convert(tomllib.loads(Path(path).read_text("utf-8-sig")), _File).tenant if path else []
        )
    except OSError as error:
        raise SettingsError(f"the tenants file {path} cannot be read: {error.strerror}") from None
    except UnicodeError:
        raise SettingsError(f"the tenants file {path} is not UTF-8") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise SettingsError(
            f"the tenants file {path} is not TOML with a [[tenant]] for each key: {error}"
        ) from None
    uses = Counter([operator_key, *(tenant.key for tenant in tenants)])
    if shared := [tenant.name for tenant in tenants if uses[tenant.key] > 1]:
        raise SettingsError(
            f"the key of the tenant `{shared[0]}` is also another's, or is GROUNDWIRE_API_KEY"
        )
    return {tenant.key: tenant for tenant in tenants} | ({operator_key: OPERATOR} if operator_key else {})
