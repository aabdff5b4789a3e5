"""Whole answers, as people keep them in files."""
