"""Events, streams and their logs. Imports neither torch nor Ray."""
