"""Buries an answer's sources among unrelated ones, where its wrong values may well appear."""

import random
from collections.abc import Iterator, Sequence

import msgspec

from groundwire.detectors.training.data.examples import Example, by_group, draw

TASK = "Buried"
_ADDED = (5, 30, 40, 60)


def buried_examples(examples: Sequence[Example], share: float) -> Iterator[Example]:
    groups = by_group(examples)
    for group in groups:
        name = group[0].group
        if draw("bury " + name) >= share:
            continue
        rng = random.Random(name)
        # From other domains, or one of them might really support a claim labelled wrong.
        others = [other[0].sources[0] for other in groups if _domain(other[0].group) != _domain(name)]
        added = rng.sample(others, min(rng.choice(_ADDED), len(others)))
        place = rng.randrange(len(added) + 1)
        sources = (*added[:place], *group[0].sources, *added[place:])
        for example in group[:3]:
            yield msgspec.structs.replace(example, id=f"{example.id}-buried", task=TASK, sources=sources)


def _domain(group: str) -> str:
    return group.rpartition("-")[0]
