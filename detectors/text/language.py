"""The models were trained on English. Other text must end `unverified`, not pass as grounded."""

from functools import cache

import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from groundwire.detectors.sources.index import SourceIndex
from groundwire.detectors.text.terms import term

_LATIN = regex.compile(r"\p{Latin}[\p{Latin}\p{M}'’]*")
# Two characters of a script without spaces make about a word.
_OTHER = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}]{1,2}|[\p{L}--\p{Latin}--\p{Common}][\p{L}\p{M}]+", regex.V1
)
_ADDRESS = regex.compile(r"(?:https?://|www\.)\S+|`[^`]*`")
_PHRASE_END = regex.compile(r"[,;|/\t]")
_ONLY_ENGLISH = frozenset(
    (
        "the and with that this you your from are not have has which were will it its they their be been "
        "can there should would about it's don't"
    ).split()
)
_SAMPLE_CHARS = 400
_SAMPLED_SOURCES = 32
_A_FEW_WORDS = 4
_LEAST_TELLING_WORDS = _PHRASE_WORDS = 3
_UNLIKELY = 12.0  # how far the log-likelihood of English may fall below the likeliest language's


@cache
def _identifier() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE)


def is_foreign(text: str, least_words: int = _A_FEW_WORDS + 1) -> bool:
    text = _ADDRESS.sub(" ", text)
    latin, other = _LATIN.findall(text), 0 if text.isascii() else len(_OTHER.findall(text))
    english = sum(word.lower() in _ONLY_ENGLISH for word in latin)
    if len(latin) + other < least_words or english * 8 >= len(latin) + other:
        return False
    if other > len(latin):
        return True
    # Names say nothing of the language around them, and nor do the items of a list.
    phrases = [
        words for part in _PHRASE_END.split(text) if len(words := _LATIN.findall(part)) >= _PHRASE_WORDS
    ]
    phrased = [word for words in phrases for word in words] if len(_PHRASE_END.findall(text)) > 1 else latin
    plain = [word for place, word in enumerate(phrased) if word.islower() or (place == 0 and word.istitle())]
    if len(plain) < _LEAST_TELLING_WORDS:
        return False
    likelihoods: dict[str, float] = dict(_identifier().rank(f" {' '.join(plain).lower()} "))
    return max(likelihoods.values()) - likelihoods["en"] > _UNLIKELY


def _has_other_script(text: str) -> bool:
    return len(_OTHER.findall(text)) > len(_LATIN.findall(text))


class LanguageWatch:
    """Follows one answer."""

    def __init__(self, index: SourceIndex) -> None:
        self._index = index
        samples: dict[int, str] = {}
        tabular = {passage.source for passage in index.passages if passage.listed}
        for passage in index.passages:
            if passage.source < _SAMPLED_SOURCES and len(samples.get(passage.source, "")) < _SAMPLE_CHARS:
                samples[passage.source] = f"{samples.get(passage.source, '')} {passage.text}"
        self._foreign_sources = [
            # A table is names, codes and terse headers, so only its script tells.
            _has_other_script(sample) if source in tabular else is_foreign(sample)
            for source, sample in samples.items()
        ]
        self._opening = ""

    @property
    def sources_are_foreign(self) -> bool:
        return len(self._foreign_sources) > 0 and all(self._foreign_sources)

    def rejects(self, sentence: str) -> bool:
        self._opening = (self._opening + sentence)[:_SAMPLE_CHARS]
        return not self._quotes_sources(sentence) and is_foreign(sentence)

    def rejects_answer(self) -> bool:
        """At the end: sentences too short to tell by one at a time may add up to another language."""
        return not self._quotes_sources(self._opening) and is_foreign(self._opening, 1)

    def _quotes_sources(self, text: str) -> bool:
        """A list of dishes or drugs taken from English sources looks foreign, and can be judged."""
        words = [*_LATIN.findall(text), *(() if text.isascii() else _OTHER.findall(text))]
        known = sum(term(word) in self._index.holders for word in words)
        return not any(self._foreign_sources) and known >= 0.6 * len(words)
