"""Progress bars, on standard error."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

import rich.progress
from rich.console import Console

Item = TypeVar("Item")


def track(items: Sequence[Item], description: str) -> Iterable[Item]:
    if not items:
        return items
    return rich.progress.track(items, description, console=Console(stderr=True), refresh_per_second=1)
