"""The passages that a claim is checked against, as one text."""

from bisect import bisect_right
from collections.abc import Sequence

from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.claims import Claim
from groundwire.detectors.text.terms import is_content, punctuated

_ALIGNED_CHARS = 600  # of a sentence. The aligner has 512 positions for the pair


class Premise:
    def __init__(self, index: SourceIndex, passages: Sequence[int]) -> None:
        self.passages = sorted(passages)
        self.starts: list[int] = []  # of each passage, with its path
        self.text = ""
        for number in self.passages:
            passage = index.passages[number]
            self.text += " " if self.text else ""
            self.starts.append(len(self.text))
            self.text += punctuated(passage.labelled)

    def locate(self, offset: int) -> tuple[int, int]:
        """The passage at an offset of `text`, and the offset in its labelled text."""
        place = bisect_right(self.starts, offset) - 1
        return self.passages[place], offset - self.starts[place]


def aligner_premise(index: SourceIndex, claim: Claim, room: int) -> Premise:
    """Evidence lies in the few best passages, so the aligner reads only `room` characters of those."""
    kept: list[int] = []
    for number in claim.retrieved:
        room -= len(index.passages[number].labelled)
        if room < 0 and kept:
            break
        kept.append(number)
    return Premise(index, kept)


def claimed_words(claim: Claim) -> list[int]:
    """The words that have entailment states."""
    return [number for number, place in enumerate(claim.places) if place]


def masked_words(claim: Claim) -> list[int]:
    """The words that the aligner tries to recover."""
    return [
        number
        for number, place in enumerate(claim.places)
        if place and place[1] <= _ALIGNED_CHARS and is_content(claim.text[slice(*place)])
    ]
