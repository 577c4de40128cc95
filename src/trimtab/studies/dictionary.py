"""Dictionaries of unit features whose coherence, the largest |cosine| between two of them, is bounded."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad, softshrink

BLOCK = 1024  # rows handled at once
MEASURED_ROWS = 4096  # of a dictionary too large to hold
STEPS = 20  # of descent, for each target


@dataclass(frozen=True, eq=False)
class Dictionary:
    """`size` unit features. The leading ones are held; the rest are generated from the seed when needed."""

    size: int
    seed: int
    held: Tensor
    coherence: float
    """Measured over the held rows: a lower bound unless they are the whole dictionary."""

    @property
    def whole(self) -> bool:
        """Whether every feature is held."""
        return len(self.held) == self.size

    def combine(self, coefficients: Tensor) -> Tensor:
        """The activations [sample, dim] of coalesced sparse coefficients [sample, feature]."""
        if self.whole:
            return coefficients @ self.held
        samples, features = coefficients.indices()
        features, order = features.sort(stable=True)
        samples, values = samples[order], coefficients.values()[order]
        used, columns, counts = features.unique_consecutive(return_inverse=True, return_counts=True)
        total = torch.zeros(len(coefficients), self.held.shape[1])
        start = 0
        for block, entries in zip(used.split(BLOCK), counts.split(BLOCK), strict=True):
            part = slice(start, start := start + int(entries.sum()))
            indices = torch.stack([samples[part], columns[part] % BLOCK])
            weights = torch.sparse_coo_tensor(
                indices, values[part], (len(total), len(block)), check_invariants=False
            )
            total.addmm_(weights.coalesce(), random_rows(block.tolist(), total.shape[1], self.seed))
        return total


def welch_bound(size: int, dim: int) -> float:
    """No `size` unit vectors in `dim` dimensions have a lower coherence."""
    return math.sqrt((size - dim) / (dim * (size - 1))) if size > dim else 0.0


def random_rows(indices: Iterable[int], dim: int, seed: int) -> Tensor:
    """Uniformly random unit rows, each a function of the seed and its own index alone."""
    indices, generator = list(indices), torch.Generator()
    rows = torch.empty(len(indices), dim)
    for row, index in zip(rows, indices, strict=True):
        row.normal_(generator=generator.manual_seed(seed + index))
    return normalize(rows, out=rows)


def random_dictionary(size: int, dim: int, seed: int, *, whole: bool) -> Dictionary:
    """A random dictionary, held whole or only as far as is needed to measure a coherence."""
    rows = random_rows(range(size if whole else min(size - 1, MEASURED_ROWS)), dim, seed)
    return Dictionary(size, seed, rows, coherence(rows))


def tighten(dictionary: Dictionary, target: float) -> Dictionary:
    """Lower the coherence towards a target. One that meets it, or is not whole, is returned as it is."""
    if dictionary.coherence <= target or not dictionary.whole:
        return dictionary
    if dictionary.size <= dictionary.held.shape[1]:
        rows = _shrink(dictionary.held, 0.999 * target / dictionary.coherence)  # 0.999 absorbs rounding
    else:
        rows = _descend(dictionary.held, target)
    return replace(dictionary, held=rows, coherence=coherence(rows))


def coherence(rows: Tensor) -> float:
    """The largest |cosine| between two of the unit rows."""
    return max(float(cosines.abs().max()) for _, cosines in _cosines(rows))


def _cosines(rows: Tensor) -> Iterator[tuple[int, Tensor]]:
    """The Gram matrix above its diagonal, as (start, [a block of rows from start, all rows from start])."""
    for start in range(0, len(rows), BLOCK):
        yield start, (rows[start : start + BLOCK] @ rows[start:].T).triu_(1)


def _shrink(rows: Tensor, factor: float) -> Tensor:
    """Unit rows with every cosine multiplied by `factor`. They need a dimension each."""
    gram = (factor * rows @ rows.T).fill_diagonal_(1)
    return pad(torch.linalg.cholesky(gram), (0, rows.shape[1] - len(rows))).contiguous()


def _descend(rows: Tensor, target: float) -> Tensor:
    """Minimise the squared excess of the cosines on the sphere, with Barzilai-Borwein steps."""
    # Aim under the target so as to cross it in a few steps, but not near the Welch bound: there nearly
    # every pair is in excess, and the loss stops caring about the worst one.
    aim = max(0.9 * target, 1.5 * welch_bound(*rows.shape))
    best, lowest, step, previous = rows, math.inf, 0.25, None
    for _ in range(STEPS):
        reached, gradient = _excess_gradient(rows, aim)
        if reached < lowest:
            best, lowest = rows, reached
        if reached <= max(target, aim):
            break
        if previous is not None:
            moved, change = rows - previous[0], gradient - previous[1]
            step = float((moved * change).sum().abs() / change.square().sum())
        previous = rows, gradient
        rows = normalize(rows - step * gradient)
    return best


def _excess_gradient(rows: Tensor, aim: float) -> tuple[float, Tensor]:
    """The coherence, and the gradient along the sphere of ½ Σ (|cosine| − aim)₊² over pairs."""
    reached, gradient = 0.0, torch.zeros_like(rows)
    for start, cosines in _cosines(rows):
        reached = max(reached, float(cosines.abs().max()))
        excess = softshrink(cosines, aim)
        gradient[start : start + BLOCK].addmm_(excess, rows[start:])
        gradient[start:].addmm_(excess.T, rows[start : start + BLOCK])
    return reached, gradient - (gradient * rows).sum(1, keepdim=True) * rows
