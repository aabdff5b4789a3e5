"""Streams that are kept, with their text, for people to label."""
