"""Will it steer, and where: from geometry and one backward pass, with no sweep and no sampling."""

import pandas as pd
from scipy import stats

from trimtab import geometry
from trimtab.data import Pairs
from trimtab.engine.record import record
from trimtab.engine.score import has_propensity
from trimtab.findings import Findings
from trimtab.measure.slope import forecast
from trimtab.measure.verdict import NOT_STEERABLE, check_enough, grade
from trimtab.models.model import Model
from trimtab.vectors.activations import Activations
from trimtab.vectors.extraction import extract

WORTHWHILE = 0.03  # gain in cosine with the infinite-data vector


def diagnose(activations: Activations, seed: int = 0) -> pd.DataFrame:
    """One row a layer: SNR and its parts, alignment, capacity, intrinsic dimension, and their uncertainty."""
    classes, paired = (activations.positive, activations.negative), activations.paired
    units = activations.units[0] if paired else activations.units
    columns = geometry.signatures(*classes, paired=paired, seed=seed)
    columns |= geometry.uncertainty(*classes, units, paired=paired, seed=seed)
    columns["relative_norm"] = activations.difference.norm(dim=1) / activations.residual_norms
    return pd.DataFrame({name: column.tolist() for name, column in columns.items()}).reset_index(
        names="layer"
    )


def diagnosis(
    model: Model,
    pairs: Pairs,
    *,
    method: str = "mean",
    read: str = "last",
    positions: str = "response",
    format: str | None = None,
    seed: int = 0,
) -> Findings:
    """Measure the geometry on half of the pairs and forecast each layer's slope on the other half."""
    check_enough(pairs)
    train, test = pairs.split(seed=seed) if has_propensity(pairs) else (pairs, None)
    activations = record(model, train, read=read, format=format, seed=seed)
    layers = diagnose(activations, seed)
    if test is None:
        best, verdict = layers.loc[layers.snr_z.fillna(0).idxmax()], None
        reason = (
            "These examples have no propensity, so no forecast: `fit` with a scorer gives a verdict. "
            f"The sides separate best at layer {best.layer:.0f}."
        )
    else:
        layers = layers.merge(forecast(model, extract(activations, method), test, positions=positions))
        # The best of many layers looks better than it is, so each interval is widened for their number.
        narrow, wide = stats.t.isf([0.025, 0.025 / len(layers)], len(set(test.units)) - 1)
        bounds = (layers.forecast - (layers.forecast - layers.forecast_low) * wide / narrow).fillna(0)
        verdict = grade(bounds.max())
        best = layers.loc[(layers.forecast.fillna(0) if verdict == NOT_STEERABLE else bounds).idxmax()]
        reason = (
            f"Layer {best.layer:.0f} has a forecast slope of {best.forecast:.3f} nats per unit of strength; "
            f"allowing for {len(layers)} layers tried, it is at least {bounds[best.name]:.3f}."
        )
    summary = {
        "verdict": verdict,
        "reason": reason,
        "model": model.name,
        "data": pairs.name,
        "format": activations.format,
        "positions": positions,
        "layer": int(best.layer),
        "snr_z": best.snr_z,
        "more_pairs_would_help": bool(best.reliability_doubled - best.reliability > WORTHWHILE),
    }
    return Findings("diagnose", summary, {"layers": layers})
