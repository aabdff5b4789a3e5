"""Stretches of a text, in code points."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Range = tuple[int, int]


def overlaps(words: Sequence[Range], tokens: Sequence[Range]) -> NDArray[np.bool_]:
    """[W, T]: which tokens have a character of which word."""
    word, token = np.array(words).reshape(-1, 2), np.array(tokens).reshape(-1, 2)
    return (token[None, :, 0] < word[:, None, 1]) & (token[None, :, 1] > word[:, None, 0])
