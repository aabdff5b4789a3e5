"""The examples that only change a base URL."""

import json
import runpy
import sys
from pathlib import Path

import httpx2
import msgspec
import pytest

from groundwire.streaming.conversation import read_conversation
from groundwire.streaming.messages import Message

EXAMPLES = Path(__file__).parents[3] / "examples"


def completion(finish="stop", **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": None, **message},
        "finish_reason": finish,
    }
    return {"id": "r", "object": "chat.completion", "created": 1, "model": "m", "choices": [choice]}


@pytest.fixture
def run(serve, monkeypatch, capsys):
    def run(name):
        url = serve(proxy_policy="block")
        monkeypatch.setenv("OPENAI_API_KEY", "k")
        monkeypatch.setenv("LANGSMITH_TRACING", "false")
        monkeypatch.setattr(sys, "argv", [name, "m", f"{url}/v1"])
        runpy.run_path(str(EXAMPLES / name))
        return capsys.readouterr().out.strip(), httpx2.get(f"{url}/v1/recent", trust_env=False).json()

    return run


def test_a_langchain_agent_calls_its_tool_and_a_wrong_answer_is_cut(run, upstream):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "look_up_bridge", "arguments": '{"bridge_id":"B-12"}'},
    }
    upstream.responds({})
    upstream.reply[2][:] = [
        json.dumps(completion("tool_calls", tool_calls=[call])).encode(),
        lambda: upstream.responds(completion(content="I found it. It opened in 1958.")),
    ]
    printed, streams = run("langchain_agent.py")
    assert (printed, [row["status"] for row in streams]) == (
        "I found it. [content_filter]",
        ["blocked", "grounded"],
    )
    assert upstream.requests[-1][2]["messages"][-1]["content"] == "Bridge B-12 opened in 1932."


def test_a_llamaindex_prompt_has_its_context_taken_as_evidence(run, upstream):
    upstream.responds(completion(content="It opened in 1932."))
    assert run("llamaindex_query.py")[0] == "It opened in 1932."
    sources, turns, *_ = read_conversation(
        [], messages=msgspec.convert(upstream.requests[-1][2]["messages"], list[Message])
    )
    ((start, end),) = sources[-1].within
    assert (
        sources[-1].text[start:end].strip() == "The Ellwick footbridge opened in 1932. It is 210 metres long."
    )
    assert turns[-1].text.endswith("When did the footbridge open?")
