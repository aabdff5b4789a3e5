"""`verdict_consumer.py` runs in tests/client/test_kafka.py, beside a broker."""

import re
import runpy
import sys
from pathlib import Path

import pytest

from benchmarks.rigs.scripted import scripted_transport

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_langchain(monkeypatch, capsys):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setattr("groundwire.services.guard._load_embedded", lambda *_: scripted_transport("1958"))
    runpy.run_path(str(EXAMPLES / "langchain_stream.py"), run_name="__main__")
    assert [line for line in capsys.readouterr().out.splitlines() if line] == [
        "The footbridge crosses the River Senn. It opened in 1958.",
        "  ! contradicted: '1958', evidence ['The Ellwick footbridge opened in 1932.']",
        "[flagged]",
    ]


def test_rag_chat_guards_a_local_model(tiny, monkeypatch, capsys):
    monkeypatch.setenv("GROUNDWIRE_BUNDLE", str(tiny.folder))
    monkeypatch.setattr(sys, "argv", ["rag_chat.py", "How much is a ticket for adults?", "--tokens", "10"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(EXAMPLES / "rag_chat.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "ticket" in output.splitlines()[0]
    assert re.search(r"\[(grounded|flagged)\]\n$", output)
