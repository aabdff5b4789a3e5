"""Separates a reasoning model's leading `<think>` block from its answer, however the tags are cut."""

_OPEN, _CLOSE = "<think>", "</think>"
_MOST_LEADING_BLANKS = 64


class ThinkSplitter:
    """Only a block that opens the text counts. A later tag is answer text, so it cannot hide a claim."""

    def __init__(self) -> None:
        self.undecided = ""  # blanks and the beginning of what may be the opening tag
        self._inside = self._answering = False
        self._tail = ""  # the block's last characters, where the closing tag may have begun

    @property
    def unclosed(self) -> bool:
        return self._inside and not self._answering

    def feed(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """The reasoning, with its tags, and the answer text that are now known."""
        if self._answering:
            return "", text
        if not self._inside:
            text, self.undecided = self.undecided + text, ""
            head = text.lstrip()
            near_start = len(text) - len(head) <= _MOST_LEADING_BLANKS
            self._inside = near_start and head.startswith(_OPEN)
            if not self._inside:
                if near_start and _OPEN.startswith(head) and not last:
                    self.undecided = text
                    return "", ""
                self._answering = True
                return "", text
        seen = self._tail + text
        if (found := seen.find(_CLOSE)) < 0:
            self._tail = seen[-len(_CLOSE) :]
            return text, ""
        self._answering = True
        cut = found + len(_CLOSE) - len(self._tail)
        return text[:cut], text[cut:]
