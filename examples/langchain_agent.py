"""A LangChain agent with a tool, guarded by changing only its base URL.

groundwire serve --upstream https://api.openai.com/v1
python examples/langchain_agent.py MODEL [http://localhost:8400/v1]
"""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI


def look_up_bridge(bridge_id: str) -> str:
    """The records of a bridge."""
    return f"Bridge {bridge_id} opened in 1932."


model, base_url = [*sys.argv[1:], "http://localhost:8400/v1"][:2]
agent = create_agent(ChatOpenAI(model=model, base_url=base_url), [look_up_bridge])
reply = agent.invoke({"messages": [("user", "When did bridge B-12 open?")]})["messages"][-1]
print(reply.text, f"[{reply.response_metadata['finish_reason']}]")
