"""The last tier: the user's own LLM settles the sentences that the detectors leave in doubt."""
