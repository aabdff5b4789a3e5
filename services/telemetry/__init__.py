"""Traces, metrics and logs. They hold ids, counts and times, and never a user's text."""
