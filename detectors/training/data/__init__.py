"""Labelled answers: users' files, and the sets that are made or built in."""
