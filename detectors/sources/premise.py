"""The passages that a claim is checked against, as one text."""

from bisect import bisect_right
from collections.abc import Sequence

from groundwire.detectors.sources.index import SourceIndex, search_terms
from groundwire.detectors.text.claims import Claim, punctuated
from groundwire.detectors.text.terms import is_content

_LEAST_COPIED_WORDS = 7
# Words about the answer, not about the world.
_FRAMING = search_terms(
    "based provided given according passage source document article information answer question summary "
    "following follow steps some few several key main brief details overview include sure certainly below"
)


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
    return [number for number in claimed_words(claim) if is_content(claim.sentence.words[number].text)]


def is_copied(index: SourceIndex, claim: Claim) -> bool:
    """Whether the claim is a whole passage, to the letter. A part could have lost its "not" or "if".

    A field or a short line does not count: whose it is stands elsewhere.
    """
    if not claim.retrieved or len(claim.places) < _LEAST_COPIED_WORDS:
        return False
    passage = index.passages[claim.retrieved[0]]
    return not passage.path and claim.text.casefold().rstrip(".") == passage.text.casefold().rstrip(".")


def makes_no_claim(claim: Claim) -> bool:
    if any(key.startswith("#") for key in claim.terms):  # a value
        return False
    introduces = claim.text.endswith(":") and claim.terms <= _FRAMING | claim.asked
    return introduces or not masked_words(claim)


def needs_encoders(index: SourceIndex, claim: Claim) -> bool:
    """They skip a sentence that makes no claim or is copied. Training uses the same gate."""
    return (
        bool(claim.retrieved and any(claim.places))
        and not makes_no_claim(claim)
        and not is_copied(index, claim)
    )
