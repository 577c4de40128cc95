"""One cell of the superposition study: activations drawn from one dictionary, and their metrics."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, product

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from trimtab.geometry import CapacitySettings, capacity, signatures
from trimtab.studies.dictionary import Dictionary, random_dictionary, tighten, welch_bound

MEAN, DEVIATION = 3.0, 2.0  # of an active feature's coefficient
PAPER_CAPACITY = CapacitySettings(rows=128, probes=12, gaussianise=False, steps=200)


@dataclass(frozen=True)
class Cell:
    """Every run on one random dictionary, which is tightened from the loosest target to the strictest."""

    dim: int
    ratio: int
    seed: int
    coherences: tuple[float, ...]
    ks: tuple[int, ...]
    gaps: tuple[float, ...]
    pairs: int
    optimise: bool
    capacity: CapacitySettings = PAPER_CAPACITY
    """The settings of `capacity_early`. `capacity` has the same rows and probes, but converges."""

    @property
    def size(self) -> int:
        """The number of features. Feature 0 is the one that separates the classes."""
        return self.dim * self.ratio

    @property
    def support(self) -> str:
        """Even seeds draw the active background features once for a `run`, odd seeds for each `sample`."""
        return "sample" if self.seed % 2 else "run"


def simulate(cell: Cell) -> pd.DataFrame:
    """One row for each target coherence, k and gap."""
    rng = np.random.default_rng([cell.seed, cell.dim, cell.ratio])
    tables = []
    for dictionary, targets in _dictionaries(cell, int(rng.integers(2**31))):
        settings = list(product(targets, cell.ks))
        # One product for all settings, so that a dictionary too large to hold is generated only once.
        coefficients = torch.cat([_coefficients(cell, k, rng) for _, k in settings]).coalesce()
        backgrounds = dictionary.combine(coefficients).view(len(settings), 2, cell.pairs, cell.dim)
        for (target, k), background in zip(settings, backgrounds, strict=True):
            run = {
                "dim": cell.dim,
                "ratio": cell.ratio,
                "target_coherence": target,
                "k": k,
                "gap": cell.gaps,
                "seed": cell.seed,
                "support": cell.support,
                "features": cell.size,
                "welch_bound": welch_bound(cell.size, cell.dim),
                "coherence": dictionary.coherence,
                "coherence_rows": len(dictionary.held),
                "target_reached": dictionary.whole and dictionary.coherence <= target,
            }
            tables.append(pd.DataFrame(run | _measure(background, dictionary.held[0], cell, rng)))
    return pd.concat(tables, ignore_index=True)


def _dictionaries(cell: Cell, seed: int) -> Iterator[tuple[Dictionary, list[float]]]:
    """Each distinct dictionary with the targets that it serves."""
    targets = sorted(cell.coherences, reverse=True)
    start = random_dictionary(cell.size, cell.dim, seed, whole=cell.optimise)
    _, *tightened = accumulate(targets, tighten, initial=start)
    for dictionary, served in groupby(zip(tightened, targets, strict=True), key=lambda pair: pair[0]):
        yield dictionary, [target for _, target in served]


def _coefficients(cell: Cell, k: int, rng: np.random.Generator) -> Tensor:
    """Sparse [2 × pair, feature], with k background features active in each row."""
    rows = 2 * cell.pairs
    draws = rows if cell.support == "sample" else 1
    supports = 1 + np.array([rng.choice(cell.size - 1, k, replace=False) for _ in range(draws)])
    indices = np.stack([np.arange(rows).repeat(k), np.broadcast_to(supports, (rows, k)).ravel()])
    values = torch.from_numpy(rng.normal(MEAN, DEVIATION, rows * k)).float()
    return torch.sparse_coo_tensor(
        torch.from_numpy(indices), values, (rows, cell.size), check_invariants=False
    )


def _measure(
    background: Tensor, feature: Tensor, cell: Cell, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Add the target feature to a background [class, pair, dim] at each gap. Gaps stand in for layers."""
    means = MEAN + np.multiply.outer([0.5, -0.5], cell.gaps)
    amounts = rng.normal(means[..., None, None], DEVIATION, (*means.shape, background.shape[1], 1))
    positive, negative = torch.addcmul(background[:, None], torch.from_numpy(amounts).float(), feature)
    recovery = torch.cosine_similarity(positive.mean(1) - negative.mean(1), feature, dim=-1)
    seed = int(rng.integers(2**31))
    metrics = signatures(positive, negative, seed=seed, settings=replace(cell.capacity, steps=None))
    metrics["capacity_early"] = capacity(positive, negative, seed=seed, settings=cell.capacity)
    return {name: values.double().numpy() for name, values in (metrics | {"recovery": recovery}).items()}
