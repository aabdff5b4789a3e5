"""Labelled data, the feature cache, fitting and evaluation."""
