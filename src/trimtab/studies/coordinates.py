"""Where a dense vector's weight lies: by layer, by coordinate, and against each channel's variance."""

from itertools import product

import pandas as pd
import torch
from scipy.stats import spearmanr

from trimtab.vectors.activations import Activations
from trimtab.vectors.sparsify import energy_curve, strongest
from trimtab.vectors.vector import Vector

OVERLAP = 16


def contrast(activations: Activations) -> pd.DataFrame:
    """The mean difference over the residual norm, and the share of pairs that project on it positively."""
    along = (activations.positive - activations.negative) @ activations.difference[..., None]
    relative = activations.difference.norm(dim=1) / activations.residual_norms
    table = pd.DataFrame(
        {"contrast": relative.numpy(), "positive_share": (along > 0).float().mean((1, 2)).numpy()}
    )
    return table.reset_index(names="layer")


def channels(vectors: Vector, activations: Activations) -> pd.DataFrame:
    """Are the strongest coordinates the channels that vary most? Rank 1 has the highest variance.

    The spread at the read token includes the very gap between the classes that the vector is. So the rank
    correlation is also given with the spread within each class, and with the spread over all tokens.
    """
    classes = activations.positive, activations.negative
    spreads = {
        "spearman": torch.cat(classes, 1).std(1),
        "spearman_within_class": (classes[0].var(1) + classes[1].var(1)).sqrt(),
        "spearman_all_tokens": activations.channel_std,
    }
    rows = []
    for layer, values in vectors.directions.items():
        spread, top = spreads["spearman"][layer], strongest(values, 12)
        ranks = spread.argsort(descending=True).argsort() + 1
        row = {"layer": layer, "strongest": int(top[0]), "highest_variance": int(spread.argmax())}
        correlations = {
            name: spearmanr(values.abs(), each[layer]).statistic for name, each in spreads.items()
        }
        rows.append(row | {"variance_ranks": sorted(ranks[top].tolist())} | correlations)
    return pd.DataFrame(rows)


def energy(vectors: Vector, counts: list[int]) -> pd.DataFrame:
    curves = {layer: energy_curve(values) for layer, values in vectors.directions.items()}
    return pd.DataFrame(
        {"layer": n, "k": k, "energy": float(curves[n][k - 1])} for n in curves for k in counts
    )


def overlap(vectors: Vector) -> pd.DataFrame:
    """The share of their 16 strongest coordinates that two layers have in common."""
    tops = {layer: set(strongest(values, OVERLAP).tolist()) for layer, values in vectors.directions.items()}
    return pd.DataFrame(
        {"layer": a, "other": b, "overlap": len(tops[a] & tops[b]) / len(tops[a])}
        for a, b in product(tops, tops)
    )
