"""The formats of the LLM APIs that the proxy guards."""
