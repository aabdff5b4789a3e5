"""The commands. Each imports what is heavy only when it runs, so `--help` is quick."""
