"""Checks and loads the GPU path, with neither Ray nor Kafka."""
