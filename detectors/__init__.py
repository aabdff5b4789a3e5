"""Text in, scores and evidence out. Imports neither Kafka nor Ray."""
