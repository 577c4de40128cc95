"""Choose k signed coordinates u that maximise u'b / sqrt(u'Fu), where F = G'G is never built."""

import numpy as np
from torch import Tensor

KICKS = 6000  # divided by k: how many times the search is knocked out of a local optimum


class SignSearch:
    """Greedy selection, then swaps, then restarts from a partly cleared support."""

    def __init__(self, rows: Tensor) -> None:
        self._rows = rows.T.contiguous()  # [dim, n]
        self._diagonal = self._rows.square().sum(1).double().numpy() + 1e-30
        self._columns: dict[int, np.ndarray] = {}

    def times(self, values: Tensor) -> Tensor:
        """F v."""
        return self._rows @ (values @ self._rows)

    def _column(self, index: int) -> np.ndarray:
        if index not in self._columns:
            self._columns[index] = (self._rows @ self._rows[index]).numpy()
        return self._columns[index]

    def best(self, target: Tensor, k: int, seed: int, start: np.ndarray | None = None) -> np.ndarray:
        """Signs in {-1, 0, 1}. With a `start`, only swaps from it are tried."""
        b, random = target.double().numpy(), np.random.default_rng(seed)
        signs, merit = self._improve(np.zeros(len(b)) if start is None else start.copy(), b, k)
        for _ in range(min(300, KICKS // k) if start is None and k <= 96 else 0):
            kicked = signs.copy()
            kicked[random.choice(np.flatnonzero(signs), min(k, random.integers(2, 7)), replace=False)] = 0
            kicked[random.choice(np.flatnonzero(kicked == 0))] = random.choice([-1, 1])
            kicked, found = self._improve(kicked, b, k)
            if found > merit:
                signs, merit = kicked, found
        return signs

    def _improve(self, u: np.ndarray, b: np.ndarray, k: int) -> tuple[np.ndarray, float]:
        """Fill the support greedily, then replace each coordinate by the best other until none gains."""
        fu = sum((u[i] * self._column(i) for i in np.flatnonzero(u)), np.zeros(len(b)))
        both = np.array([[1.0], [-1.0]])

        def add_best() -> int:
            merits = (u @ b + both * b) / np.sqrt(np.maximum(u @ fu + 2 * both * fu + self._diagonal, 1e-30))
            merits[:, u != 0] = -np.inf
            side, index = divmod(int(merits.argmax()), len(b))
            u[index] = both[side, 0]
            fu[:] += u[index] * self._column(index)
            return index

        for _ in range(k - np.count_nonzero(u)):
            add_best()
        for _ in range(10):
            before = u.copy()
            for index in np.flatnonzero(u):
                fu[:] -= u[index] * self._column(index)
                u[index] = 0
                add_best()
            if (u == before).all():
                break
        return u, float(u @ b / np.sqrt(max(u @ fu, 1e-30)))
