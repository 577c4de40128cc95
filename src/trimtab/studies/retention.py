"""The sparsity study's tables, from its scored generations."""

from typing import Any

import numpy as np
import pandas as pd

from trimtab.errors import InputError
from trimtab.measure.cost import LOOPING
from trimtab.stats import bootstrap_error, correlation, correlation_interval

SETTING = ["layer", "relative_norm", "family", "k", "support"]


def effects(steered: pd.DataFrame, unsteered: pd.DataFrame) -> pd.DataFrame:
    """One row a setting. Errors come from resampling prompts."""
    paired = steered.merge(
        unsteered[["prompt", "repeat", "nll", "repetition"]], on=["prompt", "repeat"], suffixes=("", "_0")
    )
    rows = []
    for setting, part in paired.groupby(SETTING, sort=False):
        signed, extra = 2 * part.score * part.sign, part.nll - part.nll_0
        rows.append(
            dict(zip(SETTING, setting, strict=True))
            | {
                "cosine": part.cosine.iloc[0],
                "effect": signed.mean(),
                "effect_error": bootstrap_error(signed, part.prompt),
            }
            | {"cost": extra.mean(), "cost_error": bootstrap_error(extra, part.prompt)}
            | {"repetition": (part.repetition - part.repetition_0).groupby(part.sign).mean().max()}
        )
    return pd.DataFrame(rows)


def best_settings(grid: pd.DataFrame, depth: int, budget: float) -> list[tuple[int, float]]:
    """The best setting within the budget, and the best at another layer before the last."""
    allowed = grid[(grid.cost <= budget) & (grid.repetition < LOOPING)].sort_values("effect", ascending=False)
    if allowed.empty:
        raise InputError(
            f"no setting stays within a cost of {budget}: raise --budget or lower --relative-norms"
        )
    others = allowed[~allowed.layer.isin([allowed.layer.iloc[0], depth - 1])]
    return [
        (int(row.layer), float(row.relative_norm))
        for row in pd.concat([allowed[:1], others[:1]]).itertuples()
    ]


def retained(variants: pd.DataFrame, width: int) -> pd.DataFrame:
    dense = variants[(variants.family == "top") & (variants.k == width)].set_index("layer").effect
    return variants.assign(retained=variants.effect / variants.layer.map(dense))


def table1(variants: pd.DataFrame) -> pd.DataFrame:
    """Random supports are averaged. They share their prompts, so their errors are not divided down."""
    columns = ["cosine", "effect", "effect_error", "retained", "cost"]
    return variants.groupby(["layer", "family", "k"], sort=False)[columns].mean().reset_index()


def cosine_rule(variants: pd.DataFrame, width: int) -> dict[str, Any]:
    """Retention against cosine over the paper's families: each variant, and with random supports averaged."""
    sparse = variants[
        (variants.family != "distilled") & ~((variants.family == "top") & (variants.k == width))
    ]
    sparse = sparse[np.isfinite(sparse.retained)]
    averaged = table1(sparse)
    return {
        "variants": len(sparse),
        **correlation_interval(sparse.cosine, sparse.retained, "pearson").named("r"),
        "slope": (sparse.cosine * sparse.retained).sum() / (sparse.cosine**2).sum(),
        "r_supports_averaged": correlation(averaged.cosine, averaged.retained, "pearson").value,
    }
