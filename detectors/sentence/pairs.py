"""Tokenizes a premise and a claim for an encoder."""

from typing import NamedTuple

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.nn.loading import load_tokenizer, plain_tokenizer
from groundwire.detectors.text.ranges import Range

# With the special tokens a pair fits 512 positions. Pairs only assist: the verifier's first reading is whole.
_PAIR_TOKENS = 508
_CLAIM_TOKENS = 208


class Pair(NamedTuple):
    premise: list[int]  # [CLS] ... [SEP]
    claim: list[int]  # ... [SEP]
    premise_places: list[Range]  # without the special tokens
    claim_places: list[Range]


class PairEncoder:
    def __init__(self, base: BaseModel) -> None:
        tokenizer = load_tokenizer(base)
        self._plain = plain_tokenizer(tokenizer)
        self.open, self.close = tokenizer.cls_token_id, tokenizer.sep_token_id
        self.mask: int = tokenizer.mask_token_id

    def tokenize(self, text: str) -> tuple[list[int], list[Range]]:
        encoding = self._plain.encode(text, add_special_tokens=False)
        return encoding.ids, encoding.offsets

    def encode(self, premise: str, claim: str) -> Pair:
        first, second = (self._plain.encode(text, add_special_tokens=False) for text in (premise, claim))
        room = _PAIR_TOKENS - min(len(second.ids), _CLAIM_TOKENS)
        return Pair(
            [self.open, *first.ids[:room], self.close],
            [*second.ids[:_CLAIM_TOKENS], self.close],
            first.offsets[:room],
            second.offsets[:_CLAIM_TOKENS],
        )
