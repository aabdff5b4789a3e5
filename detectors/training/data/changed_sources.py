"""Makes an answer wrong by changing a number or name in its sources, so its wording gives no hint."""

import random
import re
from collections.abc import Iterator, Sequence

import msgspec

from groundwire.detectors.sources.index import SourceIndex, search_terms
from groundwire.detectors.text.terms import is_content, term
from groundwire.detectors.text.values import find_values
from groundwire.detectors.training.data.examples import Change, Example, Mark, by_group
from groundwire.streaming.segmenter import Sentence, Word, split_sentences

TASK = "Changed"
_NUMBER = re.compile(r"[$£€]?\d[\d,.]*%?")
_NAME = re.compile(r"[A-Z][a-z]{3,}")
_POINTERS = ("passage", "passages", "step", "source", "[", "(", "and", "&")
_MOST_MENTIONS = 3
_SHARED_TERMS = 2
_NAMES = (
    "Alvarez Ashford Bergen Brennan Calloway Carson Chandra Dalton Denver Dublin Edwards Fischer "
    "Geneva Gibson Halifax Harper Ibrahim Jensen Kendall Kenya Lambert Lisbon Madison Malik Mercer "
    "Morgan Nakamura Norway Novak Okafor Oregon Osborne Patel Peru Porter Quebec Ramirez Reeves Rossi "
    "Sandberg Santiago Sydney Tanner Thornton Toledo Vance Vienna Walsh Whitaker Windsor Yates Zurich"
).split()


def changed_examples(examples: Sequence[Example]) -> Iterator[Example]:
    """One example for each group. It ends with the first wrong sentence: later ones change nothing."""
    for group in by_group(examples):
        rng = random.Random(group[0].group)
        index = SourceIndex.of(group[0].sources)
        options = [
            (example, *found) for example in group if example.faithful for found in _options(example, index)
        ]
        numbers = [option for option in options if _NUMBER.fullmatch(option[2].text)]
        if options:
            yield _change(*rng.choice(numbers if numbers and rng.random() < 0.5 else options), rng)


def _options(example: Example, index: SourceIndex) -> Iterator[tuple[Sentence, Word]]:
    """First mentions of values that the answer took from a source."""
    everything = "\n".join(example.sources)
    seen = set()
    for sentence in split_sentences(example.answer):
        terms = search_terms(sentence.text)
        for place, word in enumerate(sentence.words):
            key = term(word.text)
            if key in seen:
                continue
            seen.add(key)
            if (
                place == 0
                or sentence.words[place - 1].text.lower() in _POINTERS
                or word.text in example.question
            ):
                continue
            is_name = _NAME.fullmatch(word.text) and is_content(word.text) and not find_values(word.text)
            if not _NUMBER.fullmatch(word.text) and not (is_name and word.text.lower() not in everything):
                continue
            own = search_terms(word.text)
            about_the_same = any(
                len(index.terms[holder] & terms - own) >= _SHARED_TERMS
                for holder in index.holders.get(key, ())
            )
            if about_the_same and 0 < len(_mentions(word.text).findall(everything)) <= _MOST_MENTIONS:
                yield sentence, word


def _mentions(text: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w.,:]){re.escape(text)}(?!\w|[.,:]\d)")


def _change(example: Example, sentence: Sentence, word: Word, rng: random.Random) -> Example:
    mentions, replacement = _mentions(word.text), _other(word.text, rng)
    sources = tuple(mentions.sub(replacement, source) for source in example.sources)
    growth = len(replacement) - len(word.text)
    changes = tuple(
        Change(number, match.start() + earlier * growth, match.end() + (earlier + 1) * growth)
        for number, source in enumerate(example.sources)
        for earlier, match in enumerate(mentions.finditer(source))
    )
    answer = example.answer[: sentence.end]
    spans = tuple(
        Mark(same.start, same.end, "contradicted") for same in sentence.words if same.text == word.text
    )
    return msgspec.structs.replace(
        example,
        id=f"{example.id}-changed",
        task=TASK,
        sources=sources,
        answer=answer,
        spans=spans,
        changes=changes,
    )


def _other(text: str, rng: random.Random) -> str:
    if _NAME.fullmatch(text):
        return rng.choice([name for name in _NAMES if name != text])
    places = [place for place, character in enumerate(text) if character.isdigit()]
    is_year = re.fullmatch(r"(19|20)\d\d", text)
    # A change far down a long number would leave the answer true as a rounding.
    place = rng.choice(places[2:] if is_year else places[:2])
    digits = "123456789" if place == places[0] else "0123456789"
    return text[:place] + rng.choice(digits.replace(text[place], "")) + text[place + 1 :]
