"""The client: guards a stream of deltas over any transport. It loads neither torch nor Ray."""
