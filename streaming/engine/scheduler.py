"""Shares one step's token budget among streams. It never touches a tensor."""

from collections.abc import Mapping
from typing import NamedTuple, TypeVar

Key = TypeVar("Key")


class Demand(NamedTuple):
    """A stream's unread tokens. Its sources must be read before its words."""

    sources: int
    words: int


def plan(demands: Mapping[Key, Demand], budget: int, sources_beside_live: int) -> list[tuple[Key, int]]:
    """Live words go first, in equal shares; then sources, oldest stream first.

    While words are live, sources get `sources_beside_live` tokens: few enough to keep the step short, and
    always some, so that new streams are not starved.
    """
    live = sorted(
        (key for key, d in demands.items() if d.words and not d.sources), key=lambda k: demands[k].words
    )
    grants = []
    room = budget
    for served, key in enumerate(live):
        grants.append((key, min(demands[key].words, max(1, room // (len(live) - served)))))
        room -= grants[-1][1]
    room = sources_beside_live if live else budget
    for key, demand in demands.items():
        if demand.sources and room > 0:
            grants.append((key, min(sum(demand), room)))
            room -= grants[-1][1]
    return grants
