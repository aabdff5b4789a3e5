"""The verifier: NLI for each word of a closed sentence, against windows of evidence that it reads once."""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import layer_norm

from groundwire.detectors.bundle.profiles import Rereading, Tier
from groundwire.detectors.nn.deberta import PADDING, Block, Deberta, MakeLinear, Memory, Window, runs_in_int8
from groundwire.detectors.nn.linear import Linear, frozen_linear
from groundwire.detectors.nn.loading import Checkpoint
from groundwire.detectors.nn.processor import Processor
from groundwire.detectors.sentence.batched import BatchedDetector
from groundwire.detectors.sentence.cascade import worst_doubt
from groundwire.detectors.sentence.interface import Query, Reply
from groundwire.detectors.sentence.verifier_input import Encoded, Text, VerifierInput
from groundwire.detectors.sentence.window_cache import Tokens, WindowCache

LABELS = ("entailment", "contradiction", "neutral")
# A CPU builds a kernel for each shape that it meets, so lengths are rounded up.
_LENGTH_STEP, _MEMORY_STEP = 8, 64
_CPU_CACHE_BYTES, _GPU_CACHE_SHARE = 384 * 2**20, 0.4
_BLOCK_SPREAD = 8  # tokens between the longest text of a block and the shortest, where blocks are cheap


class Verified(NamedTuple):
    """For one query."""

    logits: Tensor  # [W, 3]
    states: Tensor  # [W, width]
    attention: Tensor | None  # [W, the query's window tokens]


def _rounded_up(length: int, step: int) -> int:
    return -(-length // step) * step


class VerifierModel:
    def __init__(self, tier: Tier, linear: MakeLinear, processor: Processor) -> None:
        weights = Checkpoint(tier.model, "deberta.")
        columns = {name.lower(): column for column, name in weights.config.id2label.items()}
        if set(columns) != set(LABELS):
            raise ValueError(f"{tier.model.name} must have the labels {', '.join(LABELS)}")
        self._columns = [columns[label] for label in LABELS]
        self.input, self._processor = VerifierInput(tier), processor
        self._deberta = Deberta(weights, processor, linear)

    @torch.no_grad()
    def read_windows(self, texts: Sequence[Tokens]) -> list[Window]:
        # On a CPU each attends alone, so that its rounding does not depend on what else was missing.
        groups = [list(texts)] if self._processor.is_gpu else [[text] for text in texts]
        blocks = [Block(self._padded(group, PADDING)) for group in groups]
        return self._deberta.read_windows(blocks, [[len(text) for text in group] for group in groups])

    def __call__(
        self,
        queries: Sequence[Encoded],
        windows: dict[Tokens, Window],
        tuning: dict[str, Tensor],
        *,
        shared: bool,
    ) -> list[Verified]:
        """With `shared` all attend to one copy of the windows, as suits one conversation's sentences."""
        texts = [(text, query) for query in queries for text in query.texts]
        groups = _by_length([len(text.tokens) for text, _ in texts]) if shared else [list(range(len(texts)))]
        together = self._join([list(windows)], windows) if shared and windows else None
        blocks = [self._block([texts[number] for number in group], windows, together) for group in groups]
        found: dict[int, list[Tensor | None]] = {}
        for group, labelled in zip(groups, self._deberta.label(blocks, tuning), strict=True):
            for row, number in enumerate(group):
                judged = texts[number][0].judged
                found[number] = [None if part is None else part[row, judged] for part in labelled]
        verified, firsts = [], accumulate((len(query.texts) for query in queries), initial=0)
        for query, first in zip(queries, firsts, strict=False):
            shares = torch.from_numpy(query.shares).to(self._processor.device)
            pieces = zip(*(found[first + number] for number in range(len(query.texts))), strict=True)
            logits, states, attention = (
                None if own[0] is None else shares @ torch.cat(own).float() for own in pieces
            )
            assert logits is not None and states is not None
            verified.append(Verified(logits[:, self._columns], states, attention))
        return verified

    def contradiction(self, pairs: Sequence[Sequence[str]]) -> Tensor:
        """The base model's own probability, for each premise and claim."""
        rows = [self.input.pair(*pair) for pair in pairs]
        (labelled,) = self._deberta.label([Block(self._padded(rows, PADDING))], {})
        return labelled.logits[:, 0].float().softmax(-1)[:, self._columns[LABELS.index("contradiction")]]

    def _block(
        self, texts: Sequence[tuple[Text, Encoded]], windows: dict[Tokens, Window], together: Window | None
    ) -> Block:
        tokens = self._padded([text.tokens for text, _ in texts], PADDING)
        marks = self._padded([text.marks for text, _ in texts], 0)
        if not windows:
            return Block(tokens, marks)
        orders = [list(windows) if together else query.windows for _, query in texts]
        joined = together or self._join(orders, windows)
        hidden = torch.full((len(texts), joined.biases.shape[-1]), -torch.inf)
        said = torch.zeros_like(hidden)
        for row, (order, (_, query)) in enumerate(zip(orders, texts, strict=True)):
            spoken = query.windows[len(query.windows) - query.said :]
            for window, end in zip(order, accumulate(map(len, order)), strict=True):
                if window in query.windows:
                    hidden[row, end - len(window) : end] = 0
                    said[row, end - len(window) : end] = window in spoken
        return Block(tokens, marks, Memory(joined, hidden.to(joined.keys), said.to(joined.keys)))

    def _join(self, orders: Sequence[Sequence[Tokens]], windows: dict[Tokens, Window]) -> Window:
        size = _rounded_up(max(sum(map(len, order)) for order in orders), _MEMORY_STEP)
        like = next(iter(windows.values()))
        joined = Window(
            *(part.new_empty(len(part), len(orders), part.shape[1], size, *part.shape[3:]) for part in like)
        )
        for row, order in enumerate(orders):
            end = 0
            for key in order:
                end += len(key)
                for whole, part in zip(joined, windows[key], strict=True):
                    whole[:, row, :, end - len(key) : end] = part
            for whole in joined:
                whole[:, row, :, end:] = 0
        return joined

    def _padded(self, rows: Sequence[Sequence[int]], padding: int) -> Tensor:
        length = _rounded_up(max(map(len, rows)), _LENGTH_STEP)
        padded = [[*row, *[padding] * (length - len(row))] for row in rows]
        return torch.tensor(padded).to(self._processor.device)


def _by_length(lengths: Sequence[int]) -> list[list[int]]:
    groups: list[list[int]] = []
    for number in sorted(range(len(lengths)), key=lambda number: -lengths[number]):
        if (
            not groups
            or _rounded_up(lengths[groups[-1][0]], _LENGTH_STEP) - lengths[number] >= 2 * _BLOCK_SPREAD
        ):
            groups.append([])
        groups[-1].append(number)
    return groups


class Verifier(BatchedDetector):
    """Replies with a row for each word: `labels`, the three log-probabilities, and `states`.

    If it reads once, it adds the `attention` on each of the windows' passages. `tuning` is what
    `training.fit.verifier` learnt.
    """

    def __init__(
        self, tier: Tier, tuning: dict[str, Tensor], processor: Processor, rereading: Rereading | None = None
    ) -> None:
        def frozen(name: str, weight: Tensor, bias: Tensor | None) -> Linear:
            return frozen_linear(weight, bias, processor, int8=runs_in_int8(name, processor))

        super().__init__(processor)
        self._model = VerifierModel(tier, frozen, processor)
        self._rereading = rereading
        floats = processor.floats if processor.is_gpu else torch.float32
        self._tuning = {name: tensor.to(processor.device, floats) for name, tensor in tuning.items()}
        self.windows = WindowCache(self._model.read_windows, _cache_bytes(processor))

    def score_together(self, queries: Sequence[Query]) -> list[Reply]:
        encoded = [self._model.input.encode(query) for query in queries]
        windows = self.windows(window for query in encoded for window in query.windows)
        asked = [query for query in encoded if query.texts]
        verified = iter(self._model(asked, windows, self._tuning, shared=False) if asked else ())
        replies = [
            _reply(query, own, next(verified)) if own.texts else {}
            for query, own in zip(queries, encoded, strict=True)
        ]
        self.reread(queries, replies)
        return replies

    def reread(self, queries: Sequence[Query], replies: Sequence[Reply]) -> None:
        """Adds `contradiction` to the replies that are in doubt."""
        doubtful = [
            (query.pair, reply)
            for query, reply in zip(queries, replies, strict=True)
            if self._rereading and query.pair and worst_doubt(query, reply["labels"]) > self._rereading.doubt
        ]
        if doubtful:
            chances = self._model.contradiction([pair for pair, _ in doubtful]).cpu().numpy()
            for (_, reply), chance in zip(doubtful, chances[:, None], strict=True):
                reply["contradiction"] = chance


def _cache_bytes(processor: Processor) -> int:
    if not processor.is_gpu:
        return _CPU_CACHE_BYTES
    free, total = torch.cuda.mem_get_info(processor.device)
    return int(_GPU_CACHE_SHARE * min(free, total * (processor.gpu_share or 0.5)))


def _reply(query: Query, encoded: Encoded, verified: Verified) -> Reply:
    logits, states, attention = verified
    reply = {
        "labels": logits.log_softmax(-1).cpu().numpy(),
        "states": layer_norm(states, states.shape[1:]).cpu().numpy(),
    }
    if attention is not None:
        passages = np.arange(sum(len(window) - 1 for window in query.windows))
        owned = (encoded.passages[:, None] == passages).astype(np.float32)
        reply["attention"] = attention[:, : len(owned)].cpu().numpy() @ owned
    return reply
