"""Exact nucleus sampling without sorting the vocabulary."""

import hashlib
from dataclasses import dataclass

import torch
from torch import Tensor

from trimtab.errors import InputError
from trimtab.models.text import Tokens


@dataclass(frozen=True)
class Sampling:
    """How text is drawn. Temperature 0 is greedy."""

    tokens: int = 24
    temperature: float = 0.8
    top_p: float = 0.9
    seed: int = 0

    def __post_init__(self) -> None:
        if self.tokens < 1:
            raise InputError(f"the number of new tokens must be at least 1, not {self.tokens}")
        if not 0 <= self.temperature < 1e6:
            raise InputError(f"temperature must be 0 or more, not {self.temperature}")
        if not 0 < self.top_p <= 1:
            raise InputError(f"top-p must be above 0 and at most 1, not {self.top_p}")


class Noise:
    """The random numbers of one sample, which depend on (seed, prompt, repeat) alone."""

    def __init__(self, seed: int, prompt: Tokens, repeat: int, device: torch.device) -> None:
        digest = hashlib.sha256(repr((seed, prompt, repeat)).encode()).digest()
        self._generator = torch.Generator(device).manual_seed(int.from_bytes(digest[:7]))

    def next(self, size: int) -> Tensor:
        """An exponential waiting time for each token."""
        return -torch.rand(size, generator=self._generator, device=self._generator.device).log_()


def draw(logits: Tensor, waits: Tensor, sampling: Sampling) -> Tensor:
    """A token for each row of logits: the first to arrive, at time wait / p, among those in the nucleus.

    The first arrival of any set is distributed as p restricted to it. So take the first of all; if the
    tokens ranked ahead of it already fill the nucleus, try again among those. Rows that share their waits
    agree far more often than with a shared quantile, which is what pairs conditions tightly.
    """
    p = (logits / sampling.temperature).softmax(-1)
    speed = p / waits
    tokens = speed.max(-1).indices
    if sampling.top_p == 1:
        return tokens
    chance = p.gather(1, tokens[:, None])
    at_most = torch.ge(p, chance, out=torch.empty_like(p)).mul_(p).sum(-1) - chance[:, 0]
    rows = (at_most >= sampling.top_p).nonzero()[:, 0]
    numbers = torch.arange(p.shape[1], device=p.device)
    while len(rows):
        part, token = p[rows], tokens[rows, None]
        chance = part.gather(1, token)
        ahead = (part > chance) | ((part == chance) & (numbers < token))
        outside = (part * ahead).sum(-1) >= sampling.top_p
        rows, ahead = rows[outside], ahead[outside]
        tokens[rows] = speed[rows].masked_fill_(~ahead, -1).max(-1).indices
    return tokens
