"""Synthetic training examples: a JSON record, a description of it, and the wrong spans in that."""
