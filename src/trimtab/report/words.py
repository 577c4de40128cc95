"""Sentences and numbers that the page and the terminal share."""

import math
from numbers import Integral, Real
from typing import Any

from trimtab.findings import Findings

VERDICTS = {
    "steerable": "This model steers on these examples.",
    "weak": "This model steers on these examples, but only weakly.",
    "not steerable": "This model does not steer on these examples.",
}
FORECASTS = {
    "steerable": "This model should steer on these examples.",
    "weak": "This model may steer weakly on these examples.",
    "not steerable": "This model is unlikely to steer on these examples.",
    None: "These examples give no forecast.",
}
TITLES = {
    "sweep": "Slope of propensity against strength, by layer",
    "sparsity": "How few coordinates does a steering vector need?",
    "signatures": "What predicts whether a layer steers?",
    "superposition": "What do the signatures track under superposition?",
}


def headline(found: Findings) -> str:
    if found.kind in TITLES:
        return TITLES[found.kind]
    return VERDICTS[found.verdict] if found.kind == "fit" else FORECASTS[found.verdict]


def as_cell(value: Any) -> str:
    """A value for a table: numbers to three figures, and a dash for what is missing."""
    if isinstance(value, dict):
        return "; ".join(f"{key} {as_cell(item)}" for key, item in value.items())
    if isinstance(value, list | tuple):
        return ", ".join(map(as_cell, value))
    if value is None or (isinstance(value, Real) and math.isnan(value)):
        return "–"
    if isinstance(value, Real) and not isinstance(value, Integral):
        return f"{value:.3g}" if abs(float(value)) < 100 else f"{value:.0f}"
    return str(value)
