"""The engine's side of the judge: calls on a thread of their own, each measured and traced."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from threading import Thread
from time import monotonic
from typing import get_args

from opentelemetry.trace import INVALID_SPAN, Span, SpanKind, set_span_in_context

from groundwire.detectors.sentence.judge.opinion import Nonsense, Opinion, read_opinion
from groundwire.detectors.sentence.judge.prompt import Prompt
from groundwire.detectors.sentence.judge.referrals import Referral
from groundwire.services.judge.endpoint import JudgeEndpoint, Said
from groundwire.services.settings import Settings
from groundwire.services.telemetry import metrics
from groundwire.services.telemetry.stream_trace import Traces
from groundwire.streaming.log.spans import TRACER, mark_failed

_log = logging.getLogger(__name__)
_GRACE_SECONDS = 1.0  # for a deployment that is asked to keep the time limit itself
_SECONDS_BETWEEN_WARNINGS = 60


class JudgeCalls:
    """Without `ask`, it calls the API from this process."""

    def __init__(
        self, settings: Settings, traces: Traces, ask: Callable[[Prompt], Awaitable[Said]] | None = None
    ) -> None:
        self.share = settings.judge_share
        self._settings, self._traces = settings, traces
        self._endpoint = JudgeEndpoint(settings)
        self._ask = ask or self._endpoint.ask
        self._warned: dict[str, float] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = Thread(target=self._loop.run_forever, name="groundwire-judge", daemon=True)
        self._thread.start()
        for outcome in get_args(metrics.JudgeOutcome):
            metrics.JUDGE_CALLS.add(0, {"outcome": outcome})

    def submit(self, referral: Referral) -> Future[Opinion | None]:
        trace = self._traces.get(referral.origin.stream)
        span: Span = INVALID_SPAN
        if trace and trace.sampled:
            parent = set_span_in_context(trace.sentence_span(referral.origin.end))
            attributes = {
                "gen_ai.operation.name": "chat",
                "gen_ai.request.model": str(self._settings.judge_model),
            }
            span = TRACER.start_span("call judge", parent, SpanKind.CLIENT, attributes)
        future = asyncio.run_coroutine_threadsafe(self._call(referral, span), self._loop)
        future.add_done_callback(lambda _: span.end())
        return future

    def close(self) -> None:
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._endpoint.close(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    async def _call(self, referral: Referral, span: Span) -> Opinion | None:
        began, opinion = monotonic(), None
        try:
            said = await asyncio.wait_for(
                self._ask(referral.prompt), self._settings.judge_seconds + _GRACE_SECONDS
            )
        except Exception as error:  # whatever it is, the detectors' verdict stands
            said = Said(failure="timeout" if isinstance(error, TimeoutError) else "unreachable")
        try:
            opinion = None if said.failure else read_opinion(said.text, referral.sentence)
        except Nonsense:
            said = said._replace(failure="nonsense")
        is_wrong = bool(opinion and opinion.label)
        agreement = "agreed" if is_wrong == referral.is_flagged else "flagged" if is_wrong else "cleared"
        self._measure(said, said.failure or agreement, span)
        metrics.BATCH_DURATION.record(monotonic() - began, {"detector": "judge"})
        return opinion

    def _measure(self, said: Said, outcome: str, span: Span) -> None:
        metrics.JUDGE_CALLS.add(1, {"outcome": outcome})
        span.set_attribute("groundwire.judge.outcome", outcome)
        for kind, count in (("input", said.input_tokens), ("output", said.output_tokens)):
            metrics.JUDGE_TOKENS.add(count, {"kind": kind})
            span.set_attribute(f"gen_ai.usage.{kind}_tokens", count)
        if said.failure:
            mark_failed(span, said.failure)
            if monotonic() >= self._warned.get(outcome, 0):
                self._warned[outcome] = monotonic() + _SECONDS_BETWEEN_WARNINGS
                _log.warning("a call to the judge failed (%s), so the detectors' verdict stands", outcome)
