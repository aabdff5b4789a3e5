"""The Review deployment: the one replica that has the review database."""

import asyncio
from collections.abc import Mapping
from typing import Any

from groundwire.services.cluster.telemetry import ObservedReplica
from groundwire.services.review.keeper import Keeper
from groundwire.services.settings import load_settings


class ReviewReplica(ObservedReplica):
    _keeper: Keeper | None = None  # Serve calls `__del__` after a failed start too

    def __init__(self, overrides: Mapping[str, Any]) -> None:
        settings = load_settings(overrides)
        self._start_telemetry(settings)
        self._keeper = Keeper(settings)

    async def call(self, method: str, *arguments: object) -> Any:
        assert self._keeper
        return await self._keeper.call(method, *arguments)

    def check_health(self) -> None:
        if not (self._keeper and self._keeper.alive):
            raise RuntimeError("the review queue has stopped")

    async def __del__(self) -> None:
        if self._keeper:
            await asyncio.to_thread(self._keeper.close)
        await self._flush_telemetry()
