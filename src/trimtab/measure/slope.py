"""How propensity moves with strength: measured on a grid, or forecast from one backward pass."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from trimtab.data import Pairs, read_pairs
from trimtab.engine.edits import condition
from trimtab.engine.score import Scores, propensity_terms
from trimtab.errors import InputError
from trimtab.models.model import Model
from trimtab.models.text import format_for
from trimtab.stats import mean_interval
from trimtab.vectors.vector import Vector

STRENGTHS = (-1.5, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5)


def _scores(
    model: Model, vectors: Vector, pairs: Pairs, positions: str, format: str | None, apart: bool
) -> Scores:
    model.anatomy.check(vectors)
    terms = propensity_terms(model, pairs, format_for(model, pairs, format or vectors.format))
    return Scores(model, terms, positions, apart=apart, keep=False)


def propensities(
    model: Model,
    vectors: Vector,
    pairs: Pairs,
    strengths: Sequence[float] = STRENGTHS,
    positions: str | None = None,
    format: str | None = None,
) -> np.ndarray:
    """[layer, strength, pair], each layer tried on its own. Strength 0 runs once."""
    positions = positions or vectors.positions
    singles = [vectors[layer] for layer in vectors.layers]
    cells = [condition(single, strength) for single in singles for strength in strengths]
    numbers = {edits: n for n, edits in enumerate(dict.fromkeys(cells))}
    values = _scores(model, vectors, pairs, positions, format, apart=False).under(list(numbers))
    return values[[numbers[edits] for edits in cells]].view(len(singles), len(strengths), -1).double().numpy()


def sweep(
    model: Model,
    vectors: Vector,
    pairs: Pairs,
    strengths: Sequence[float] = STRENGTHS,
    *,
    positions: str | None = None,
    format: str | None = None,
) -> pd.DataFrame:
    """One row a layer: the least-squares slope of propensity against strength, its 95% interval, the
    share of pairs that move the wrong way, and the mean propensity at each strength."""
    pairs = read_pairs(pairs)
    grid = np.unique([*strengths] if len(set(strengths)) > 1 else [0.0, *strengths]).astype(float)
    if len(grid) < 2:
        raise InputError("a slope needs a strength other than 0")
    values = propensities(model, vectors, pairs, grid.tolist(), positions, format)
    centred = grid - grid.mean()
    table = _by_layer("slope", vectors.layers, centred @ values / (centred @ centred), pairs.units)
    return table.join(pd.DataFrame(values.mean(2), columns=[f"at {strength:+g}" for strength in grid]))


def forecast(
    model: Model, vectors: Vector, pairs: Pairs, *, positions: str | None = None, format: str | None = None
) -> pd.DataFrame:
    """One row a layer: the slope at strength 0 with its 95% interval, from one backward pass."""
    pairs = read_pairs(pairs)
    scores = _scores(model, vectors, pairs, positions or vectors.positions, format, apart=True)
    slopes = scores.slopes(vectors.layers, torch.stack(list(vectors.directions.values()))[:, None])
    return _by_layer("forecast", vectors.layers, slopes[..., 0].double().numpy(), pairs.units)


def _by_layer(name: str, layers: list[int], slopes: np.ndarray, units: list[int]) -> pd.DataFrame:
    return pd.DataFrame(
        {"layer": layer, **mean_interval(row, units).named(name), "wrong_way": (row < 0).mean()}
        for layer, row in zip(layers, slopes, strict=True)
    )
