"""The console's files, and what it asks for as it starts."""

from pathlib import Path
from typing import Any

from starlette.requests import Request
from starlette.responses import FileResponse, Response

from groundwire.services.demo import REPAIR_TITLE, load_examples
from groundwire.services.settings import Settings
from groundwire.services.tenants import Tenant
from groundwire.streaming.conversation import source_texts

CONSOLE_FOLDER = Path(__file__).parent / "console"
_OWN_FILES_ONLY = "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"


async def console_page(_: Request) -> Response:
    return FileResponse(CONSOLE_FOLDER / "index.html", headers={"content-security-policy": _OWN_FILES_ONLY})


def console_examples() -> list[dict[str, Any]]:
    """The first comes again at the end, as a repair."""
    forms = [
        {
            "title": example.title,
            "question": example.question or "",
            "sources": [source.text for source in source_texts(example.sources)],
            "answer": example.answer,
            "continuation": example.continuation,
        }
        for example in load_examples()
    ]
    return [*forms, forms[0] | {"title": REPAIR_TITLE, "policy": "repair"}]


def console_caller(tenant: Tenant, settings: Settings, keeps_text: bool) -> dict[str, Any]:
    """Whose key this is, and what the console may offer to it."""
    own = tenant.choose_scoring(None, None)
    return {
        "tenant": tenant.name or None,
        "policy": own["policy"],
        "threshold": own["threshold"] or settings.threshold,
        "may_override": tenant.may_override,
        "review": keeps_text,
    }
