"""Token sequences as a prefix tree, in which each shared token stands once."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trimtab.models.text import Tokens, common_length


@dataclass(frozen=True)
class Tree:
    """Nodes in depth-first order, so that node j is i or an ancestor of i exactly when j <= i < ends[j]."""

    tokens: np.ndarray
    depths: np.ndarray
    ends: np.ndarray
    paths: list[list[int]]  # the nodes of each sequence

    @staticmethod
    def of(sequences: Sequence[Tokens], families: Sequence[int]) -> "Tree":
        """Only sequences of one family share nodes."""
        tokens: list[int] = []
        depths: list[int] = []
        ends: list[int] = []
        paths: list[list[int]] = [[] for _ in sequences]
        path: list[int] = []
        last = None
        for n in sorted(range(len(sequences)), key=lambda n: (families[n], sequences[n])):
            sequence = sequences[n]
            related = last is not None and families[last] == families[n]
            shared = common_length(sequences[last or 0], sequence) if related else 0
            for node in path[shared:]:
                ends[node] = len(tokens)
            path = paths[n] = [*path[:shared], *range(len(tokens), len(tokens) + len(sequence) - shared)]
            tokens += sequence[shared:]
            depths += range(shared, len(sequence))
            ends += [0] * (len(sequence) - shared)
            last = n
        for node in path:
            ends[node] = len(tokens)
        return Tree(np.array(tokens), np.array(depths), np.array(ends), paths)

    def __len__(self) -> int:
        return len(self.tokens)

    def ancestors(self, node: int) -> np.ndarray:
        return np.flatnonzero(self.ends[:node] > node)
