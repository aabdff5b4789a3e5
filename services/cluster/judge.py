"""The Judge deployment, through which all the Analyzers share one limit on calls and one `Retry-After`."""

from collections.abc import Mapping
from typing import Any

from groundwire.detectors.sentence.judge.prompt import Prompt
from groundwire.services.cluster.telemetry import ObservedReplica
from groundwire.services.judge.endpoint import JudgeEndpoint, Said
from groundwire.services.settings import load_settings


class JudgeReplica(ObservedReplica):
    def __init__(self, overrides: Mapping[str, Any]) -> None:
        settings = load_settings(overrides)
        self._start_telemetry(settings)
        self._endpoint = JudgeEndpoint(settings)

    async def ask(self, prompt: Prompt) -> Said:
        return await self._endpoint.ask(prompt)

    async def __del__(self) -> None:
        await self._flush_telemetry()
