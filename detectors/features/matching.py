"""Compares a closed sentence with its passages: values, their owners, negation and empty fields."""

import math

import numpy as np
import regex
from numpy.typing import NDArray

from groundwire.detectors.features.comparison import Comparison, Token
from groundwire.detectors.features.opposites import DENIALS, OPPOSITES
from groundwire.detectors.sources.index import SourceIndex, search_terms
from groundwire.detectors.sources.provenance import Mark
from groundwire.detectors.text.terms import NEGATIONS, fold, term
from groundwire.detectors.text.values import Value

_SENTENCE, _WORD, _VALUE = 11, 28, 16
_MARKS = len(Mark) - Mark.WORD_IN_PREMISE
MATCH_FEATURES = _SENTENCE + _WORD + _VALUE + _MARKS
_FIELD = regex.compile(r"(?i)([^,:.]{1,60}): (?:(unknown|n/a)|(no|none|false|closed)|(yes|true))(?=,|\.|$)")


def match_features(index: SourceIndex, comparison: Comparison) -> NDArray[np.float32]:
    matcher = _Matcher(index, comparison)
    rows = np.zeros((len(comparison.claim.places), MATCH_FEATURES), np.float32)
    rows[:, :_SENTENCE] = matcher.sentence()
    for number, token in comparison.ours.items():
        rows[number, _SENTENCE : _SENTENCE + _WORD] = matcher.word(number, token)
        if token.value:
            rows[number, _SENTENCE + _WORD : -_MARKS] = matcher.value(token.value)
    rows[:, -_MARKS:] = np.eye(len(Mark))[list(comparison.claim.provenance.marks), -_MARKS:]
    return rows


class _Matcher:
    def __init__(self, index: SourceIndex, comparison: Comparison) -> None:
        self._index, self._comparison, self._claim = index, comparison, comparison.claim
        claim, passages = self._claim, comparison.premise.passages
        self._best = claim.retrieved[0] if claim.retrieved else -1
        self._best_terms = index.terms[self._best] if claim.retrieved else frozenset()
        self._premise_terms = frozenset[str]().union(*(index.terms[number] for number in passages))
        self._values = [(number, value) for number in passages for value in index.values[number]]
        # The keys of the fields that are unknown, false and true.
        fields = list(_FIELD.finditer(comparison.premise.text))
        self._fields = [" ".join(field[1] for field in fields if field[state]) for state in (2, 3, 4)]
        self._field_terms = [search_terms(keys) for keys in self._fields]
        self._fields = [keys.lower().replace(" ", "") for keys in self._fields]
        self._premise = comparison.premise.text.lower()
        self._our_denials, self._their_denials = (
            {token.clause for token in tokens if fold(token.text) in NEGATIONS or term(token.text) in DENIALS}
            for tokens in (comparison.ours.values(), comparison.theirs)
        )
        # For each passage, how much each term of the claim or its context counts.
        weights = dict.fromkeys(sorted(claim.context), 0.3) | dict.fromkeys(sorted(claim.terms), 1.0)
        self._covered = {
            number: {
                key: weight * index.rarity(key)
                for key, weight in weights.items()
                if key in index.terms[number]
            }
            for number in passages
        }

    def sentence(self) -> list[float]:
        claim, comparison = self._claim, self._comparison
        content = [token for token in comparison.ours.values() if token.is_content]
        in_best = [
            t
            for t, number in zip(comparison.theirs, comparison.passage_of, strict=True)
            if number == self._best
        ]

        def share(terms: frozenset[str]) -> float:
            return sum(not token.keys.isdisjoint(terms) for token in content) / max(len(content), 1)

        return [
            share(self._best_terms),
            share(self._premise_terms),
            sum(any(key in self._index.holders for key in t.keys) for t in content) / max(len(content), 1),
            share(self._premise_terms.union(claim.context)),
            math.log1p(len(content)) / 3,
            any(token.negated for token in comparison.ours.values()),
            any(token.negated for token in in_best),
            bool(claim.retrieved) and not self._index.passages[self._best].is_prose,
            "\n" in claim.sentence.words[0].gap,
            claim.text.endswith(":"),
            claim.text.endswith(("?", "!")),
        ]

    def word(self, number: int, token: Token) -> list[float]:
        comparison = self._comparison
        matches = comparison.matches[number] if token.is_content else set()
        fit, place = max(((comparison.fit(number, place), place) for place in matches), default=(0.0, None))
        rivals = {rival: comparison.fit(number, rival) for rival in comparison.rivals(number)}
        rival_fit = max(rivals.values(), default=0.0)
        unclaimed_fit = max(
            (own for rival, own in rivals.items() if rival not in comparison.claimed), default=0.0
        )
        own_passage, any_passage = self._owners(token) if token.is_content else (0.0, 0.0)
        was_negated = place is not None and comparison.theirs[place].negated
        stem, folded = term(token.text), fold(token.text)
        denied = token.clause in self._our_denials
        was_denied = place is not None and comparison.theirs[place].clause in self._their_denials
        opposites = OPPOSITES.get(stem, frozenset())
        unknown, false, true = (
            token.is_content and (stem in terms or (len(stem) > 3 and stem in keys))
            for terms, keys in zip(self._field_terms, self._fields, strict=True)
        )
        return [
            1,
            any(key in self._index.holders for key in token.keys),
            bool(comparison.matches[number]),
            not token.keys.isdisjoint(self._best_terms),
            not token.keys.isdisjoint(self._claim.context),
            self._index.rarity(stem) if stem in self._index.holders else 0,
            len(folded) > 4 and folded[:5] in self._premise,
            fit,
            rival_fit,
            unclaimed_fit,
            max(rival_fit - fit, 0),
            own_passage,
            any_passage - own_passage,
            folded in NEGATIONS,
            token.negated,
            was_negated,
            place is not None and was_negated != token.negated,
            unknown,
            false,
            true,
            false and not token.negated,
            true and token.negated,
            denied,
            was_denied,
            place is not None and was_denied != denied,
            not opposites.isdisjoint(self._best_terms) and stem not in self._best_terms,
            not opposites.isdisjoint(self._premise_terms) and stem not in self._premise_terms,
            0 < len(matches) < sum(other.keys == token.keys for other in comparison.ours.values()),
        ]

    def _owners(self, token: Token) -> tuple[float, float]:
        """The rest of the claim's coverage by the best passage with this word, and by the best of all."""
        own = best = 0.0
        for number, covered in self._covered.items():
            terms = self._index.terms[number]
            score = sum(weight for key, weight in covered.items() if key not in token.keys)
            best = max(best, score)
            own = own if token.keys.isdisjoint(terms) else max(own, score)
        return own / (1 + best), best / (1 + best)

    def value(self, ours: Value) -> list[float]:
        def found(terms: frozenset[str] | dict[str, list[int]]) -> float:
            hits = [key in terms for key in ours.keys]
            return sum(hits) / len(hits) if ours.kind == "weekday" else any(hits)

        alike = [(number, value) for number, value in self._values if value.kind == ours.kind]
        equal = [value for _, value in alike if set(value.keys) & set(ours.keys)]
        others = [(number, value) for number, value in alike if value not in equal]
        same_measure = any(
            value.keys[-1] == ours.keys[-1] and value.unit == ours.unit for value in equal
        ) or any(len(ours.keys) > 1 and value.keys[-1] == ours.keys[-1] for value in equal)
        amounts = [value.amount for _, value in alike if value.amount]
        amount = ours.amount or math.nan
        return [
            *(ours.kind == kind for kind in ("number", "date", "time", "weekday")),
            found(self._index.holders),
            found(self._premise_terms),
            found(self._best_terms),
            found(frozenset(self._claim.asked)),
            bool(ours.unit),
            0 < amount < 10,
            bool(ours.unit) and same_measure,
            bool(ours.unit) and not same_measure and any(value.unit for value in equal),
            any(number == self._best for number, _ in others),
            any(ours.unit and value.unit == ours.unit for _, value in others),
            any(0 < abs(other - amount) <= 0.03 * other for other in amounts),
            not equal and any(one.note and one.value == ours for one in self._claim.provenance.values),
        ]
