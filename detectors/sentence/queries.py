"""What is asked of each sentence detector about a claim."""

from groundwire.detectors.bundle.profiles import Profile
from groundwire.detectors.sentence.interface import Query, Role
from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.sources.premise import Premise, aligner_premise, masked_words
from groundwire.detectors.text.claims import Claim, ClaimReader
from groundwire.detectors.text.markup import read_ticks
from groundwire.detectors.text.spelling import Edit, apply_edits, moved, respell, respellings
from groundwire.detectors.text.terms import punctuated


def entailment_query(index: SourceIndex, claim: Claim, profile: Profile) -> Query:
    """A value that was worked out is followed by its working: "$645 (= $185 + $460)"."""
    marks, values, comparisons = claim.provenance
    edits = respellings(claim.text)
    for value, _, note in values:
        end = max(value.end, value.phrase_end)
        if note and not any(edit.start < end < edit.end for edit in edits):
            edits.append(Edit(end, end, f" (= {note})"))
    edits.sort()
    reads_again = not all(tier.reads_once for tier in profile.tiers)
    return Query(
        context=respell(Premise(index, claim.retrieved).text) if reads_again else "",
        text=punctuated(apply_edits(claim.text, edits)),
        words=tuple(moved(place, edits) for place in claim.places if place),
        marks=tuple(int(mark) for mark, place in zip(marks, claim.places, strict=True) if place),
        lead_in=f"{comparisons} {respell(claim.lead_in)}".strip(),
        windows=claim.windows,
        said=claim.said,
        pair=_pair(index, claim, profile) if profile.rereading and claim.retrieved else (),
    )


def _pair(index: SourceIndex, claim: Claim, profile: Profile) -> tuple[str, str]:
    premise = aligner_premise(index, claim, profile.aligner_chars).text
    return respell(read_ticks(premise)), punctuated(respell(claim.text))


def queries_ahead(claims: ClaimReader) -> list[Query]:
    """One for each window, so that a sentence never waits behind many."""
    return [
        *(Query("", "", (), windows=(window,)) for window in claims.likely_windows()),
        *(Query("", "", (), said=(said,)) for said in claims.dialogue.for_claim(set())),
    ]


def queries(index: SourceIndex, claim: Claim, profile: Profile) -> dict[Role, Query]:
    """The verifier reads every sentence that has a word."""
    asked: dict[Role, Query] = {}
    if any(claim.judged):
        asked["entailment"] = entailment_query(index, claim, profile)
    if claim.retrieved and (
        masked := tuple(place for n in masked_words(claim) if (place := claim.places[n]))
    ):
        asked["aligner"] = Query(
            aligner_premise(index, claim, profile.aligner_chars).text, claim.text, masked
        )
    if profile.observer:
        sentence = claim.sentence
        words = tuple((word.start - sentence.start, word.end - sentence.start) for word in sentence.words)
        asked["observer"] = Query(claim.preceding, sentence.text, words)
    return asked
