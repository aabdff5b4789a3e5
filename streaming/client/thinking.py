"""Separates a reasoning model's leading `<think>` block from its answer, however the tags are cut."""

_TAGS = {"<think>": "</think>", "[THINK]": "[/THINK]", "<thought>": "</thought>"}
_LONGEST_TAG = max(map(len, _TAGS.values()))
_MOST_LEADING_BLANKS = 64


class ThinkSplitter:
    """Only a block that opens the text counts. A later tag is answer text, so it cannot hide a claim."""

    def __init__(self, reasoning_first: bool = False) -> None:
        """With `reasoning_first` the text begins inside the block, as the prompt held its opening tag."""
        self.undecided = ""  # blanks and the beginning of what may be the opening tag
        self._closers = list(_TAGS.values()) if reasoning_first else []
        self._answering = self._reasoned = False
        self._tail = ""  # the block's last characters, where the closing tag may have begun

    @property
    def unclosed(self) -> bool:
        return self._reasoned and not self._answering

    def feed(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """The reasoning, with its tags, and the answer text that are now known."""
        if self._answering:
            return "", text
        if not self._closers:
            text, self.undecided = self.undecided + text, ""
            head = text.lstrip()
            near_start = len(text) - len(head) <= _MOST_LEADING_BLANKS
            self._closers = [
                closer for opener, closer in _TAGS.items() if near_start and head.startswith(opener)
            ]
            if not self._closers:
                if near_start and any(opener.startswith(head) for opener in _TAGS) and not last:
                    self.undecided = text
                    return "", ""
                self._answering = True
                return "", text
        seen, self._reasoned = self._tail + text, self._reasoned or bool(text)
        ends = [found + len(closer) for closer in self._closers if (found := seen.find(closer)) >= 0]
        if not ends:
            self._tail = seen[-_LONGEST_TAG:]
            return text, ""
        self._answering = True
        cut = min(ends) - len(self._tail)
        return text[:cut], text[cut:]
