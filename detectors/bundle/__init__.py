"""Trained weights, and the manifest that says what they are."""
