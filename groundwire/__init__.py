"""A streaming guardrail."""
