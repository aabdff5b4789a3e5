"""Brokers, services and stand-in models for the benchmarks. The tests use them too."""
