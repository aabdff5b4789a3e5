"""A latency-controlled BiGRU: forwards through the answer, and backwards from each sentence's end."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

LAYERS, UNITS = 2, 64


class StreamingBiGru(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        widths = [width] + [2 * UNITS] * (LAYERS - 1)
        self.forwards = nn.ModuleList(nn.GRU(size, UNITS) for size in widths)
        self.backwards = nn.ModuleList(nn.GRU(size, UNITS) for size in widths)

    def forward(
        self, words: Tensor, sentences: Sequence[Sequence[int]], carried: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`words` holds several streams' next sentences, whose lengths are `sentences[stream]`.

        Returns a row for each word, and the forward states [streams, layers, units] to carry on.
        """
        by_stream = np.array([sum(lengths) for lengths in sentences])
        by_sentence = np.concatenate(sentences)
        ends = torch.from_numpy(by_stream.cumsum() - 1).to(words.device)
        states = []
        for layer, (forwards, backwards) in enumerate(zip(self.forwards, self.backwards, strict=True)):
            ahead = _scan(forwards, words, by_stream, None if carried is None else carried[:, layer])
            back = _scan(backwards, words.flip(0), by_sentence[::-1], None).flip(0)
            states.append(ahead[ends])
            words = torch.cat([ahead, back], -1)
        return words, torch.stack(states, 1)


def _scan(gru: nn.Module, rows: Tensor, lengths: np.ndarray, initial: Tensor | None) -> Tensor:
    """Runs over consecutive stretches of rows, padding together those of like length."""
    starts = lengths.cumsum() - lengths
    # Each step of each group costs a call, so only stretches far shorter than the longest go apart.
    sizes = 2 * np.maximum(lengths, 32) < lengths.max()
    outputs, places = [], []
    for size in np.unique(sizes):
        members = np.flatnonzero(sizes == size)
        steps = np.arange(lengths[members].max())[:, None]
        real = np.flatnonzero(steps < lengths[members])
        padded = starts[members] + np.minimum(steps, lengths[members] - 1)
        inputs = rows.index_select(0, torch.from_numpy(padded.ravel()).to(rows.device)).unflatten(
            0, padded.shape
        )
        output, _ = gru(inputs, None if initial is None else initial[members][None])
        outputs.append(output.flatten(0, 1).index_select(0, torch.from_numpy(real).to(rows.device)))
        places.append(padded.ravel()[real])
    order = torch.from_numpy(np.concatenate(places).argsort()).to(rows.device)
    return torch.cat(outputs).index_select(0, order)
