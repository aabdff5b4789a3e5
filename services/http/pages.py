"""The console's files and examples."""

from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from groundwire.services.demo import load_examples
from groundwire.streaming.conversation import source_texts

CONSOLE_FOLDER = Path(__file__).parent / "console"
_OWN_FILES_ONLY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


async def console_page(_: Request) -> Response:
    return FileResponse(CONSOLE_FOLDER / "index.html", headers={"content-security-policy": _OWN_FILES_ONLY})


def console_examples() -> list[dict[str, Any]]:
    return [
        {
            "title": example.title,
            "question": example.question or "",
            "sources": [source.text for source in source_texts(example.sources)],
            "answer": example.answer,
        }
        for example in load_examples()
    ]
