"""Calls to the user's own LLM, as the judge."""
