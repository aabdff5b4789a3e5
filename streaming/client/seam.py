"""Joins a continuation to the text already shown, less whatever of that it repeats at first."""

from groundwire.streaming.segmenter import split_sentences

_ELLIPSES = ".…"


class Seam:
    """Models that are asked to go on often say their last sentences again, or all of them."""

    def __init__(self, shown: str, joint: str) -> None:
        """`joint` is the white space that stood before the withheld sentence."""
        self._sentences = {key for sentence in split_sentences(shown) if (key := sentence_key(sentence.text))}
        self._joint, self._is_joined = joint, False
        self.holding = ""

    def feed(self, text: str, *, last: bool = False) -> str:
        if self._is_joined:
            return text
        held = (self.holding + text).lstrip().lstrip(_ELLIPSES).lstrip()
        while rest := self._after_repeat(held):
            held = rest.lstrip()
        key = sentence_key(held)
        if (
            key in self._sentences
            or not key
            or (not last and any(own.startswith(key) for own in self._sentences))
        ):
            self.holding = "" if last else held
            return ""
        self.holding, self._is_joined = "", True
        return self._joint + held

    def _after_repeat(self, held: str) -> str:
        first = next(split_sentences(held), None)
        return held[first.end :] if first and sentence_key(first.text) in self._sentences else ""


def sentence_key(text: str) -> str:
    return " ".join(text.casefold().split())
