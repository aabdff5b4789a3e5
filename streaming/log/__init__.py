"""The log: Kafka, and the commit logic that makes a replica's state a cache of it."""
