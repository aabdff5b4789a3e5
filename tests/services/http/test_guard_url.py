"""`Guard(url=...)`, and the distribution that has only the client."""

import asyncio
import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from langchain_core.documents import Document
from llama_index.core.schema import NodeWithScore, TextNode

from benchmarks.rigs.broker import free_port
from groundwire import EventTooLarge, Guard, TransportError, VerdictTimeout
from groundwire.services.settings import Secret
from groundwire.streaming.events import decode_inbound
from tests.support.http import AFTER, RIGHT, SOURCE, WRONG

ROOT = Path(__file__).parents[3]
DOCUMENT, NODE = (
    Document(SOURCE, metadata={"source": "a.md"}),
    NodeWithScore(node=TextNode(text=SOURCE, id_="n"), score=1),
)


@pytest.fixture(scope="module")
def guard(url):
    with Guard(url=url) as guard:
        yield guard


def test_every_method_works(guard):
    items = list(guard.stream([RIGHT, WRONG, AFTER], [SOURCE], policy="block"))
    assert ("".join(item.text for item in items), items[-1].done.status) == (RIGHT.strip(), "blocked")
    assert (
        asyncio.run(guard.acheck(WRONG, messages=[{"role": "system", "content": SOURCE}])).status == "flagged"
    )
    records = [{"id": n, "sources": [SOURCE], "answer": (RIGHT, WRONG)[n % 2]} for n in range(300)]
    results = list(guard.check_many(records, in_flight=300))
    assert [(own.id, own.status) for own in results] == [
        (n, ("grounded", "flagged")[n % 2]) for n in range(300)
    ]


@pytest.mark.parametrize(
    ("sources", "name"),
    [
        ([DOCUMENT], "a.md"),
        (DOCUMENT, "a.md"),
        ([(DOCUMENT, np.float32(0.5))], "a.md"),
        ([DOCUMENT.model_dump()], "a.md"),
        ([DOCUMENT.to_json()], "a.md"),
        ([NODE], "n"),
        (NODE.node, "n"),
        ([NODE.to_dict()], "n"),
        ((SOURCE,), "0"),
        (np.array([SOURCE]), "0"),
    ],
)
def test_sources_as_programs_hold_them(guard, sources, name):
    (found,) = guard.check(WRONG, sources).spans[0].evidence
    assert (found.source, found.text) == (name, "The bridge opened in 1932.")


def test_a_start_event_takes_their_dictionaries():
    start = {"type": "start", "stream": "s", "seq": 0, "sources": [DOCUMENT.model_dump(), NODE.to_dict()]}
    assert [(own.id, own.text) for own in decode_inbound(json.dumps(start)).sources] == [
        ("a.md", SOURCE),
        ("n", SOURCE),
    ]


def test_a_missing_service_or_a_wrong_key_is_named_at_once(serve):
    with pytest.raises(TransportError, match="cannot be reached"):
        Guard(url=f"http://127.0.0.1:{free_port()}")
    url = serve(api_key=Secret("right"))
    with pytest.raises(TransportError, match="api_key"):
        Guard(url=url, api_key="wrong")
    with Guard(url=url, api_key="right") as guard:
        assert guard.check(RIGHT, SOURCE).status == "grounded"


def test_a_lost_connection_fails_closed_and_the_next_stream_connects_again(serve):
    with Guard(url=serve(body_bytes=2000)) as guard:
        with pytest.raises(EventTooLarge):
            guard.check(RIGHT, SOURCE * 100)
        assert guard.check(RIGHT, SOURCE).status == "grounded"


def test_when_the_service_gives_up_the_guard_raises(serve, silent):
    with Guard(url=serve(silent, verdict_seconds=0.05)) as guard, pytest.raises(VerdictTimeout):
        guard.check(RIGHT, SOURCE)


def test_the_client_distribution_installs_from_git_without_the_models(url, tmp_path):
    uv, copy, home = Path(sys.executable).with_name("uv"), tmp_path / "repository", tmp_path / "home"
    for name in ("client", "groundwire", "services", "streaming"):
        shutil.copytree(ROOT / name, copy / name, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "LICENSE", copy)
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=t", "-c", "user.email=t@example.com", "commit", "-m", "."],
    ):
        subprocess.run(["git", *command], cwd=copy, check=True, capture_output=True)
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, home], check=True)
    python = home / "bin" / "python"
    subprocess.run(
        [uv, "pip", "install", "--quiet", "--python", python, f"git+{copy.as_uri()}#subdirectory=client"],
        check=True,
    )
    program = (
        "from groundwire import Guard; import groundwire.streaming.client.kafka;"
        f"print(Guard(url={url!r}).check({WRONG!r}, {SOURCE!r}).status); Guard()"
    )
    ran = subprocess.run([python, "-I", "-c", program], cwd=home, capture_output=True, text=True)
    assert ran.stdout == "flagged\n"
    assert "install `groundwire`" in ran.stderr
    assert sum(path.stat().st_size for path in (home / "lib").rglob("*")) < 60e6
