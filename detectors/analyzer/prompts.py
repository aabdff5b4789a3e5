"""Turns sources, a question and answer words into the analyzer's tokens."""

from functools import lru_cache
from typing import Any

from groundwire.detectors.analyzer.cache import Tokens
from groundwire.detectors.nn.loading import plain_tokenizer
from groundwire.streaming.segmenter import Word

MAX_WORD_TOKENS = 24
QUESTION_TOKENS = 256
_PLACEHOLDER = "\x01"
# Merges with nothing, and takes the space that SentencePiece puts before a text.
_ANCHOR = "\x00"


class Prompter:
    def __init__(self, tokenizer: Any) -> None:
        if tokenizer.chat_template:
            turn = [{"role": "user", "content": _PLACEHOLDER}]
            frame = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
        else:
            frame = f"{tokenizer.bos_token or ''}Task:\n{_PLACEHOLDER}\n\nAnswer:\n"
        self.opening, self._closing = (
            tuple(tokenizer.encode(part, add_special_tokens=False)) for part in frame.split(_PLACEHOLDER)
        )
        self._plain = plain_tokenizer(tokenizer)
        self._anchor_length = len(self._plain.encode(_ANCHOR, add_special_tokens=False).ids)
        self._piece = lru_cache(maxsize=16384)(self.encode)

    def encode(self, text: str) -> Tokens:
        return tuple(self._plain.encode(_ANCHOR + text, add_special_tokens=False).ids[self._anchor_length :])

    def sources(self, text: str) -> Tokens:
        return self.encode(f"Sources:\n{text}\n\n")

    def question(self, text: str) -> Tokens:
        """Ends where the answer begins. Of a long question it keeps the end, where people ask."""
        asked = text.strip()[-8 * QUESTION_TOKENS :] or "Tell me about this."
        return self.encode(asked)[-QUESTION_TOKENS:] + self._closing

    def word(self, word: Word) -> Tokens:
        """Depends on nothing after the word, nor on the kind of space or line end before it."""
        gap = "\n" * min(word.gap.count("\n"), 2) or " " * bool(word.gap)
        return self._piece(gap + word.text)[:MAX_WORD_TOKENS] or self._piece(" ?")
