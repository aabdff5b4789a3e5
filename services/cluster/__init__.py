"""Groundwire on Ray Serve."""
