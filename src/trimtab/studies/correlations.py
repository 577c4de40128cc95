"""The tables of the signatures study: how well each predictor tracks the measured slope."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from trimtab.errors import InputError
from trimtab.stats import Method, correlation_interval, partial_correlation, ratio_interval

PREDICTORS = ["snr", "alignment", "capacity", "intrinsic_dim", "forecast"]
ABLATION = {"numerator": "signal", "denominator": "noise", "snr": "snr"}
METHODS: tuple[Method, ...] = ("pearson", "spearman")
LABELS = ["model", "dataset", "family", "layer"]
NUMBERS = ["slope", "signal", "noise", *PREDICTORS]


def analyse(cells: pd.DataFrame, seed: int = 0) -> dict[str, pd.DataFrame]:
    """Tables by name, from one row for each model, data set and layer.

    Tables have rows for each model and, but for `peaks`, for all together under the name `pooled`. A cell
    that is not finite is left out of the figures that need it; a figure with too few cells is NaN.

    - `correlations`: Pearson and Spearman, each with `_p`, bounds from resampling rows (`_low`, `_high`)
      and bounds from resampling whole data sets (`_dataset_low`, `_dataset_high`).
    - `partial`: the same coefficients with the `control`, layer or data set, regressed out.
    - `families`: the coefficients within each family of data sets.
    - `ablation`: those of SNR's numerator, denominator and ratio, for `all` data sets and each family.
    - `peaks`: the layer of the highest mean slope, and of each predictor's highest Pearson r over data sets.
    - `choice`: the `share` of the best layer's slope that the layer with the highest predictor gets.
    """
    if missing := [name for name in LABELS + NUMBERS if name not in cells]:
        raise InputError(f"the cells lack the columns {', '.join(missing)}")
    if cells.empty:
        raise InputError("there are no cells to analyse")
    numbers = cells[NUMBERS].astype(float)
    cells = cells[LABELS].assign(**numbers.where(np.isfinite(numbers))).reset_index(drop=True)
    models = list(cells.groupby("model", sort=False, observed=True))
    scopes = [*models, ("pooled", cells)]
    builders = {
        "correlations": (scopes, lambda part: _correlations(part, seed)),
        "partial": (scopes, _partial),
        "families": (scopes, _families),
        "ablation": (scopes, _ablation),
        "peaks": (models, _peaks),
        "choice": (scopes, lambda part: _choice(part, seed)),
    }
    return {
        name: pd.DataFrame([{"model": model} | row for model, part in parts for row in build(part)])
        for name, (parts, build) in builders.items()
    }


def _coefficients(cells: pd.DataFrame, column: str, control: str | None = None) -> dict[str, Any]:
    labels = cells[control] if control else np.zeros(len(cells))
    row: dict[str, Any] = {"cells": int(cells[[column, "slope"]].notna().all(axis=1).sum())}
    for method in METHODS:
        row[method], row[f"{method}_p"] = partial_correlation(cells[column], cells["slope"], labels, method)
    return row


def _correlations(cells: pd.DataFrame, seed: int) -> Iterator[dict[str, Any]]:
    for predictor in PREDICTORS:
        row = {"predictor": predictor} | _coefficients(cells, predictor)
        for method, (suffix, units) in product(METHODS, [("", None), ("_dataset", cells["dataset"])]):
            estimate = correlation_interval(cells[predictor], cells["slope"], method, units, seed)
            row |= {f"{method}{suffix}_low": estimate.low, f"{method}{suffix}_high": estimate.high}
        yield row


def _partial(cells: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for control, predictor in product(["layer", "dataset"], PREDICTORS):
        yield {"control": control, "predictor": predictor} | _coefficients(cells, predictor, control)


def _by_family(cells: pd.DataFrame) -> list[tuple[str, pd.DataFrame]]:
    return list(cells.groupby("family", sort=False, observed=True, dropna=False))


def _families(cells: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for (family, part), predictor in product(_by_family(cells), PREDICTORS):
        yield {"family": family, "predictor": predictor} | _coefficients(part, predictor)


def _ablation(cells: pd.DataFrame) -> Iterator[dict[str, Any]]:
    for (family, part), (name, column) in product([("all", cells), *_by_family(cells)], ABLATION.items()):
        yield {"family": family, "predictor": name} | _coefficients(part, column)


def _peaks(cells: pd.DataFrame) -> Iterator[dict[str, Any]]:
    curves = pd.DataFrame(
        {
            layer: {"slope": part["slope"].mean()}
            | {p: _coefficients(part, p)["pearson"] for p in PREDICTORS}
            for layer, part in cells.groupby("layer")
        }
    )
    yield {name: curve.idxmax() if curve.notna().any() else np.nan for name, curve in curves.iterrows()}


def _choice(cells: pd.DataFrame, seed: int) -> Iterator[dict[str, Any]]:
    """The share is a ratio of sums over data sets, so that one that hardly steers cannot swamp it."""
    sweep = ["model", "dataset"]
    cells = cells.assign(best=cells.groupby(sweep, observed=True)["slope"].transform("max"))
    cells = cells[cells["best"] > 0]
    for predictor in PREDICTORS:
        known = cells.dropna(subset=[predictor, "slope"])
        chosen = known.loc[known.groupby(sweep, observed=True)[predictor].idxmax()]
        share = ratio_interval(chosen["slope"], chosen["best"], chosen["dataset"], seed)
        yield {
            "predictor": predictor,
            "datasets": chosen["dataset"].nunique(),
            **share.named("share"),
            "median_share": (chosen["slope"] / chosen["best"]).median(),
            "picks_best": (chosen["slope"] == chosen["best"]).mean(),
        }
