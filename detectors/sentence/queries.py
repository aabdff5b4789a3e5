"""What is asked of each sentence detector about a claim."""

from collections.abc import Sequence

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.sentence.interface import Query, Role
from groundwire.detectors.sentence.respelling import respell
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.sources.premise import Premise, aligner_premise, masked_words, needs_encoders
from groundwire.detectors.text.claims import Claim, punctuated


def entailment_query(premise: Premise, claims: Sequence[Claim], opening: bool = False) -> Query:
    """Serving asks about one claim. Training asks about several in a row, to share their premise."""
    text, words = claims[0].lead_in, []
    for claim in claims:
        text += " " * bool(text and claim.text)
        words += [(len(text) + place[0], len(text) + place[1]) for place in claim.places if place]
        text += punctuated(claim.text)
    return respell(Query(premise.text, text, tuple(words), opening))


def queries(index: SourceIndex, claim: Claim, profile: Profile) -> dict[Role, Query]:
    asked: dict[Role, Query] = {}
    if needs_encoders(index, claim):
        opening = claim.sentence.end <= profile.gates.opening_chars
        asked["entailment"] = entailment_query(Premise(index, claim.retrieved), [claim], opening)
        if masked := tuple(place for n in masked_words(claim) if (place := claim.places[n])):
            asked["aligner"] = Query(
                aligner_premise(index, claim, profile.aligner_chars).text, claim.text, masked
            )
    if profile.observer:
        sentence = claim.sentence
        words = tuple((word.start - sentence.start, word.end - sentence.start) for word in sentence.words)
        asked["observer"] = Query(claim.preceding, sentence.text, words)
    return asked
