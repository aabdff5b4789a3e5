"""The observer's six features: how surprised a language model is by each word."""

import torch
from torch import Tensor

SURPRISAL_FEATURES = 6


def token_surprisal(logits: Tensor, chosen: Tensor) -> Tensor:
    """[T, 3]: log-probability, entropy and log-rank. `chosen` is the logit of the token that came."""
    log_probabilities = logits.log_softmax(-1)
    log_total = logits[:, 0] - log_probabilities[:, 0]
    entropy = -(log_probabilities.exp() * log_probabilities).sum(-1)
    # A soft count: a hard one would jump when rounding swaps two close logits.
    rank = (logits - chosen[:, None]).mul_(4).sigmoid_().sum(-1)
    return torch.stack([(chosen - log_total).clamp(max=0), entropy, rank.log1p()], -1)


def word_surprisal(tokens: Tensor, word_of_token: Tensor, words: int) -> Tensor:
    """[W, 6]: log-probability, entropy, mean and highest rank, tokenization mismatch, interaction."""
    counts = tokens.new_zeros(words).index_add_(0, word_of_token, torch.ones_like(tokens[:, 0]))
    log_probability, entropy, rank = tokens.new_zeros(words, 3).index_add_(0, word_of_token, tokens).T
    highest = tokens.new_zeros(words).scatter_reduce_(0, word_of_token, tokens[:, 2], "amax")
    entropy, rank = entropy / counts.clamp(min=1), rank / counts.clamp(min=1)
    surprise = (-log_probability).log1p()
    return torch.stack(
        [surprise, entropy / 4, rank / 4, highest / 4, counts != 1, surprise / (1 + entropy)], -1
    )
