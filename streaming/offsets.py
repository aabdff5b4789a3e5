"""Code points inside; a stream's own unit on the wire."""

from groundwire.streaming.events import Offsets

_CHECKPOINT_CHARS = 1024


def measure(text: str, unit: Offsets) -> int:
    if unit == "chars" or text.isascii():
        return len(text)
    return len(text.encode()) if unit == "utf8" else len(text.encode("utf-16-le")) // 2


def prefix(text: str, length: int, unit: Offsets) -> str:
    """The whole characters in the first `length` units."""
    head = text[: max(length, 0)]
    if unit == "chars" or head.isascii():
        return head
    encoding, width = ("utf-8", 1) if unit == "utf8" else ("utf-16-le", 2)
    return head.encode(encoding)[: length * width].decode(encoding, "ignore")


class Ruler:
    """Converts offsets in one text, each in constant time however long the text is."""

    def __init__(self, text: str, unit: Offsets) -> None:
        self._text, self._unit = text, unit
        self._checkpoints = [0]

    def __call__(self, offset: int) -> int:
        block = offset // _CHECKPOINT_CHARS
        while len(self._checkpoints) <= block:
            start = (len(self._checkpoints) - 1) * _CHECKPOINT_CHARS
            passed = self._text[start : start + _CHECKPOINT_CHARS]
            self._checkpoints.append(self._checkpoints[-1] + measure(passed, self._unit))
        return self._checkpoints[block] + measure(self._text[block * _CHECKPOINT_CHARS : offset], self._unit)


def whole_characters(text: str) -> str:
    """Joins surrogate pairs. A stray half becomes U+FFFD, which has its length in every unit."""
    return (
        text if text.isascii() else text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    )


class SurrogateJoiner:
    """Holds back the first half of a surrogate pair until the next delta brings the second."""

    def __init__(self) -> None:
        self._held = ""

    @property
    def holding(self) -> bool:
        return bool(self._held)

    def feed(self, text: str, *, last: bool = False) -> str:
        text, self._held = self._held + text, ""
        if not last and "\ud800" <= text[-1:] <= "\udbff":
            text, self._held = text[:-1], text[-1]
        return whole_characters(text)
