"""/v1/reviews: the kept streams, their labels, and the export."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, Any

import msgspec
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from groundwire.services.http.bodies import as_object, json_response, read_body, validate
from groundwire.services.http.errors import ApiError
from groundwire.services.http.live.recording import Watcher
from groundwire.services.review.keeper import Reviews
from groundwire.services.review.store import Label, Shown
from groundwire.services.review.transcripts import Kept, Transcripts
from groundwire.services.settings import Settings
from groundwire.services.tenants import TENANT
from groundwire.streaming.client.errors import GuardError
from groundwire.streaming.events import Inbound, Outbound, Start, encode
from groundwire.streaming.faults import log_fault

_PRIVATE = {"cache-control": "no-store"}
_LABEL_BYTES = 1_000_000


class _Query(msgspec.Struct):
    show: Shown = "all"
    before: Annotated[str, msgspec.Meta(pattern=r"^[0-9]{1,18}\Z")] | None = None
    find: str = ""


class ReviewRoutes:
    def __init__(self, reviews: Reviews | None) -> None:
        self._reviews = reviews

    @property
    def routes(self) -> list[Route]:
        return [
            Route("/v1/reviews", self._list),
            Route("/v1/labels", self._export),
            Route("/v1/reviews/{stream:path}", self._one, methods=["GET", "PUT", "DELETE"]),
        ]

    async def _call(self, request: Request, method: str, *arguments: object) -> Any:
        if not self._reviews:
            raise ApiError(404, "no_review", "No text is kept. To review streams, set GROUNDWIRE_REVIEW_DB.")
        try:
            return await self._reviews(method, request.scope[TENANT].name, *arguments)
        except GuardError:
            raise ApiError(503, "unreachable", "The review database cannot be reached.") from None

    async def _list(self, request: Request) -> Response:
        query = validate(dict(request.query_params), _Query)
        streams = await self._call(
            request, "page", query.show, int(query.before) if query.before else None, query.find
        )
        return json_response(
            {"summary": await self._call(request, "summary"), "streams": streams}, headers=_PRIVATE
        )

    async def _one(self, request: Request) -> Response:
        name, missing = request.path_params["stream"], ApiError(404, "not_found", "No such stream is kept.")
        if request.method == "DELETE":
            if not (count := await self._call(request, "delete", name)):
                raise missing
            return json_response({"deleted": count})
        if not (found := await self._call(request, "get", name)):
            raise missing
        if request.method != "PUT":
            return json_response(found, headers=_PRIVATE)
        label = validate(as_object(await read_body(request, _LABEL_BYTES)), Label)
        if label.spans and label.faithful is not False:
            raise ApiError(400, "invalid_field", "`spans` go only with `faithful: false`.")
        if not all(span.start < span.end <= len(found["record"]["answer"]) for span in label.spans):
            raise ApiError(400, "invalid_field", "A span is not inside the answer.")
        await self._call(request, "label", name, label)
        return json_response({"summary": await self._call(request, "summary")})

    async def _export(self, request: Request) -> Response:
        async def lines(records: list[object], after: int) -> AsyncIterator[bytes]:
            while records:
                yield b"".join(encode(record) + b"\n" for record in records)
                records, after = await self._call(request, "labelled", after)

        headers = _PRIVATE | {"content-disposition": 'attachment; filename="labels.jsonl"'}
        return StreamingResponse(
            lines(*await self._call(request, "labelled", 0)), headers=headers, media_type="application/jsonl"
        )


def keeping(reviews: Reviews, settings: Settings) -> Watcher:
    """A stream's input is seen on the event loop, and its verdicts on the engine's thread."""
    loop: asyncio.AbstractEventLoop | None = None
    sending: set[asyncio.Task[None]] = set()  # the loop holds a task only weakly

    async def send(kept: Kept) -> None:
        try:
            await reviews("keep", kept)
        except GuardError:
            pass  # it has been logged
        except Exception as error:
            log_fault(error)

    def keep(kept: Kept) -> None:
        sending.add(task := asyncio.create_task(send(kept)))
        task.add_done_callback(sending.remove)

    transcripts = Transcripts(keep, settings.review_sample, settings.limits)

    def watch(event: Inbound | Outbound, at: float) -> None:
        nonlocal loop
        if isinstance(event, Start):
            loop = asyncio.get_running_loop()
        if isinstance(event, Inbound):
            transcripts.saw(event, at)
        elif loop:  # so that a whole record is in before a `done` that its `start` alone brought on
            loop.call_soon_threadsafe(transcripts.saw, event, at)

    return watch
