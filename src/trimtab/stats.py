"""Intervals and correlations. Rows that share a unit are never treated as independent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

TAILS = (0.025, 0.975)
SAMPLES = 5000


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval and standard error."""

    value: float
    low: float
    high: float
    error: float

    def named(self, name: str) -> dict[str, float]:
        """The value and its bounds as the columns `name`, `name_low` and `name_high`."""
        return {name: self.value, f"{name}_low": self.low, f"{name}_high": self.high}


def mean_interval(values: ArrayLike, units: ArrayLike | None = None) -> Estimate:
    """The mean over rows, with a t interval that treats each unit as a cluster.

    The error is the leave-one-unit-out jackknife and the degrees of freedom are Satterthwaite's, which
    keeps coverage with few or unequal units. With equal units it is the t interval of their means.
    """
    totals, sizes = _unit_totals(values, units)
    count, rows = len(sizes), sizes.sum()
    mean = float(totals.sum() / rows) if count else math.nan
    if count < 2:
        return _unbounded(mean)
    shifts = (totals - sizes * mean) / (rows - sizes)
    error = math.sqrt((count - 1) / count * np.square(shifts).sum())
    share, weight = sizes / rows, sizes / (rows - sizes) ** 2
    freedom = (weight @ (1 - share)) ** 2 / (weight**2 @ (1 - 2 * share) + (weight @ share) ** 2)
    margin = float(stats.t.ppf(TAILS[1], freedom)) * error
    return Estimate(mean, mean - margin, mean + margin, error)


def ratio_interval(
    numerator: ArrayLike, denominator: ArrayLike, units: ArrayLike | None = None, seed: int = 0
) -> Estimate:
    """The ratio of the means of paired rows, with a percentile bootstrap over units."""
    top, _ = _unit_totals(numerator, units)
    bottom, _ = _unit_totals(denominator, units)
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = float(top.sum() / bottom.sum())
        if len(top) < 2:
            return _unbounded(ratio)
        return _percentiles(ratio, _resampled_ratios(top, bottom, seed))


def bootstrap_error(values: ArrayLike, units: ArrayLike | None = None, seed: int = 0) -> float:
    """The standard error of the mean over rows, from resampling whole units."""
    totals, sizes = _unit_totals(values, units)
    return float(_resampled_ratios(totals, sizes, seed).std(ddof=1)) if len(sizes) > 1 else math.inf


def _unbounded(value: float) -> Estimate:
    return Estimate(value, -math.inf, math.inf, math.inf)


def _percentiles(value: float, draws: np.ndarray) -> Estimate:
    """An estimate from its bootstrap draws, leaving out those where it is undefined."""
    draws = draws[~np.isnan(draws)]
    if len(draws) < 2:
        return Estimate(value, math.nan, math.nan, math.nan)
    low, high = np.quantile(draws, TAILS, method="nearest")
    return Estimate(value, float(low), float(high), float(draws.std(ddof=1)))


def _codes(units: ArrayLike | None, rows: int) -> np.ndarray:
    """Each row's unit as a number from zero. Without units, every row is its own."""
    return np.arange(rows) if units is None else np.unique(np.asarray(units), return_inverse=True)[1]


def _unit_totals(values: ArrayLike, units: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's sum and row count."""
    rows = np.asarray(values, dtype=float)
    codes = _codes(units, len(rows))
    return np.bincount(codes, rows), np.bincount(codes).astype(float)


def _resamples(units: int, samples: int, seed: int, batch: int = 100) -> Iterator[np.ndarray]:
    """How often each bootstrap sample draws each unit, in batches of [sample, unit]."""
    rng = np.random.default_rng(seed)
    for start in range(0, samples, batch):
        size = min(batch, samples - start)
        picks = rng.integers(units, size=(size, units)) + units * np.arange(size)[:, None]
        yield np.bincount(picks.ravel(), minlength=size * units).reshape(size, units).astype(float)


def _resampled_ratios(top: np.ndarray, bottom: np.ndarray, seed: int) -> np.ndarray:
    return np.concatenate([draw @ top / (draw @ bottom) for draw in _resamples(len(top), SAMPLES, seed)])
