"""Every stream, advanced together: each step plans, runs and applies."""
