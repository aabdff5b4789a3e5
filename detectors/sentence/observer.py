"""The observer as a model of its own, for profiles that do not reuse the analyzer's no-source pass."""

from collections.abc import Sequence

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForCausalLM

from groundwire.detectors.bundle.profiles import BaseModel
from groundwire.detectors.features.surprisal import token_surprisal, word_surprisal
from groundwire.detectors.nn.loading import load_model, load_tokenizer, plain_tokenizer
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.batched import BatchedDetector
from groundwire.detectors.sentence.interface import Query, Reply
from groundwire.detectors.text.ranges import overlaps

_MOST_TOKENS = 768


class Observer(BatchedDetector):
    """Replies with `surprisal`, six features for each word. Its tokens need not line up with the words."""

    def __init__(self, base: BaseModel, processor: Processor) -> None:
        super().__init__(processor)
        self._model = load_model(AutoModelForCausalLM, base, processor)
        tokenizer = load_tokenizer(base)
        self._plain = plain_tokenizer(tokenizer)
        self._first = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
        self._device = processor.device

    def score_together(self, queries: Sequence[Query]) -> list[Reply]:
        encodings = [
            self._plain.encode(query.context + query.text, add_special_tokens=False) for query in queries
        ]
        rows = [torch.tensor([self._first, *encoding.ids[-_MOST_TOKENS:]]) for encoding in encodings]
        # Padding comes last, where a causal model's real tokens cannot see it.
        tokens = pad_sequence(rows, batch_first=True).to(self._device)
        states = self._model.base_model(tokens, use_cache=False).last_hidden_state
        replies = []
        for query, encoding, ids, state in zip(queries, encodings, tokens, states, strict=True):
            shift = len(query.context)
            words = [(start + shift, end + shift) for start, end in query.words]
            word, token = (
                torch.from_numpy(overlaps(words, encoding.offsets[-_MOST_TOKENS:]))
                .to(self._device)
                .nonzero()
                .T
            )
            logits = self._model.get_output_embeddings()(state[token]).float()
            surprisal = token_surprisal(logits, logits.gather(1, ids[token + 1, None])[:, 0])
            replies.append({"surprisal": word_surprisal(surprisal, word, len(words)).cpu().numpy()})
        return replies
