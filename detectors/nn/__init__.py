"""Frozen networks, in the fastest form that the processor has."""
