"""What the labels say of the guard. Flagged and grounded streams are sampled at different rates."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct


class Stratum(NamedTuple):
    kept: int = 0
    labelled: int = 0
    # These count each kept stream for as many as it stands for.
    weight: float = 0
    labelled_weight: float = 0
    wrong_weight: float = 0

    @property
    def scale(self) -> float:
        """The labelled ones stand for the unlabelled too."""
        return self.weight / self.labelled_weight


class Summary(Struct, frozen=True):
    kept: int
    labelled: int
    labelled_flagged: int
    labelled_grounded: int
    precision: float | None  # the share of flagged answers that are wrong
    miss_rate: float | None  # the share of wrong answers that passed as grounded


def summarize_strata(strata: Mapping[str, Stratum]) -> Summary:
    flagged, grounded = (strata.get(name, Stratum()) for name in ("flagged", "grounded"))
    precision = miss_rate = None
    if flagged.labelled:
        precision = flagged.wrong_weight / flagged.labelled_weight
    if flagged.labelled and grounded.labelled:
        caught, missed = (own.wrong_weight * own.scale for own in (flagged, grounded))
        miss_rate = missed / (missed + caught) if missed or caught else None
    kept, labelled = sum(own.kept for own in strata.values()), sum(own.labelled for own in strata.values())
    return Summary(kept, labelled, flagged.labelled, grounded.labelled, precision, miss_rate)
