"""CORTEX: what the sources change in a language model that reads the answer."""
