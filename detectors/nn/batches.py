"""Groups items of like length, so that little of a padded batch is padding."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def by_length(lengths: Sequence[int], room: int) -> Iterator[list[int]]:
    """Places in `lengths`, longest first. Padded to its longest, a group fits in `room` or is one item."""
    order = sorted(range(len(lengths)), key=lambda place: -lengths[place])
    first = 0
    while first < len(order):
        count = max(room // max(lengths[order[first]], 1), 1)
        yield order[first : (first := first + count)]


def in_batches(
    run: Callable[[list[Item]], Sequence[Result]], items: Sequence[Item], lengths: Sequence[int], room: int
) -> list[Result]:
    """Returns the results in the items' own order."""
    results: dict[int, Result] = {}
    for places in by_length(lengths, room):
        results.update(zip(places, run([items[place] for place in places]), strict=True))
    return [results[place] for place in range(len(items))]
