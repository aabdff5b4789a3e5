"""The header in which an LLM's API wants its key."""

import httpx2


def key_headers(base: httpx2.URL, key: str, *, is_anthropic: bool = False) -> dict[str, str]:
    if base.host.endswith(".azure.com") or "api-version" in base.params:
        return {"api-key": key}  # there a bearer is an Entra token
    if base.host.endswith(".anthropic.com") and is_anthropic:
        return {"x-api-key": key}
    # A gateway may stand before any of them.
    return {"authorization": f"Bearer {key}", "x-api-key" if is_anthropic else "api-key": key}
