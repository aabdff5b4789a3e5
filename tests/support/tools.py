"""System tools that some tests need."""

import shutil

import pytest


def require(tool: str) -> str:
    """The tool's path. Without it the test skips, which under CI=true fails."""
    return shutil.which(tool) or pytest.skip(f"needs `{tool}` on PATH")
