"""Choose k signed coordinates u that maximise u'b / sqrt(u'Fu), where F = G'G is never built."""

import numpy as np
import torch
from torch import Tensor

FINALISTS = 5
KICKS = 9000  # divided by k: how many times the search is knocked out of a local optimum


class SignSearch:
    """Greedy selection, then swaps, then restarts from a partly cleared support."""

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows.T.contiguous()  # [dim, n]
        self._diagonal = self._rows.square().sum(1).double().numpy() + 1e-30
        self._columns: dict[int, np.ndarray] = {}

    def _column(self, index: int) -> np.ndarray:
        if index not in self._columns:
            self._columns[index] = (self._rows @ self._rows[index]).numpy()
        return self._columns[index]

    def optima(self, pull: Tensor, k: int, seed: int) -> list[Tensor]:
        """The local optima found for b = `pull`, best first."""
        b, random = pull.double().numpy(), np.random.default_rng(seed)
        found = dict([self._improve(np.zeros(len(b)), b, k)])
        for _ in range(min(600, KICKS // k) if k <= 96 else 0):
            kicked = found[max(found)].copy()
            cleared = random.choice(np.flatnonzero(kicked), min(k, int(random.integers(2, 9))), replace=False)
            kicked[cleared] = 0
            kicked[random.choice(np.flatnonzero(kicked == 0))] = random.choice([-1, 1])
            found.update([self._improve(kicked, b, k)])
        return [torch.from_numpy(found[merit]).float() for merit in sorted(found, reverse=True)[:FINALISTS]]

    def length(self, u: Tensor) -> Tensor:
        """sqrt(u'Fu)"""
        return (u @ self._rows).norm()

    def _improve(self, u: np.ndarray, b: np.ndarray, k: int) -> tuple[float, np.ndarray]:
        """Fill the support greedily, then replace each coordinate by the best other until none gains."""
        fu = sum((u[i] * self._column(i) for i in np.flatnonzero(u).tolist()), np.zeros(len(b)))
        both = np.array([[1.0], [-1.0]])

        def add_best() -> None:
            merits = (u @ b + both * b) / np.sqrt(np.maximum(u @ fu + 2 * both * fu + self._diagonal, 1e-30))
            merits[:, u != 0] = -np.inf
            side, index = divmod(int(merits.argmax()), len(b))
            u[index] = both[side, 0]
            fu[:] += u[index] * self._column(index)

        for _ in range(k - np.count_nonzero(u)):
            add_best()
        for _ in range(10):
            before = u.copy()
            for index in np.flatnonzero(u).tolist():
                fu[:] -= u[index] * self._column(index)
                u[index] = 0
                add_best()
            if (u == before).all():
                break
        return float(f"{u @ b / np.sqrt(max(u @ fu, 1e-30)):.6g}"), u  # rounded, so that repeats coincide
