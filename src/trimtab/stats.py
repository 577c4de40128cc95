"""Intervals and correlations. Rows that share a unit are never treated as independent."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse, stats

TAILS = (0.025, 0.975)
SAMPLES = 5000

Method = Literal["pearson", "spearman"]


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


class Correlation(NamedTuple):
    """A coefficient and its two-sided p-value. Both are NaN with too few rows or a constant variable."""

    value: float
    p: float


def correlation(x: ArrayLike, y: ArrayLike, method: Method = "pearson") -> Correlation:
    """The correlation over the rows where both are finite."""
    return partial_correlation(x, y, np.zeros(np.shape(x)), method)


def partial_correlation(
    x: ArrayLike, y: ArrayLike, control: ArrayLike, method: Method = "pearson"
) -> Correlation:
    """The correlation of the residuals after regressing on one indicator for each label in `control`.

    Spearman ranks before it regresses. The p-value gives up a degree of freedom for each indicator.
    """
    both, labels = _finite(x, y, control)
    if method == "spearman":
        both = stats.rankdata(both, axis=1)
    sizes = np.bincount(labels)
    freedom = len(labels) - len(sizes) - 1
    if freedom < 1:
        return Correlation(math.nan, math.nan)
    residuals = np.array([row - (np.bincount(labels, row) / sizes)[labels] for row in both])
    if (np.abs(residuals).max(1) <= 1e-12 * np.abs(both).max(1)).any():  # only rounding is left
        return Correlation(math.nan, math.nan)
    value = float(np.corrcoef(residuals)[0, 1])
    null_tail = stats.beta.sf(abs(value), freedom / 2, freedom / 2, loc=-1, scale=2)
    return Correlation(value, float(2 * null_tail))


def correlation_interval(
    x: ArrayLike, y: ArrayLike, method: Method = "pearson", units: ArrayLike | None = None, seed: int = 0
) -> Estimate:
    """The correlation with a percentile bootstrap over rows, or whole units. One unit gives NaN bounds."""
    value = correlation(x, y, method).value
    both, codes = _finite(x, y, units)
    if math.isnan(value) or not codes.any():
        return Estimate(value, math.nan, math.nan, math.nan)
    # A resample is a count for each row, so the rows are sorted once and not 5,000 times.
    levels = [np.unique(row, return_inverse=True) for row in both]
    members = [sparse.csr_array((np.ones(len(codes)), (level, codes))) for _, level in levels]
    draws = []
    for counts in _resamples(codes.max() + 1, seed):
        a, b = (
            _standard_scores(values, member @ counts, method)[level]
            for (values, level), member in zip(levels, members, strict=True)
        )
        draws.append(np.einsum("rs,rs,rs->s", a, b, counts[codes]))
    return _percentiles(value, np.concatenate(draws).clip(-1, 1))


def _standard_scores(values: np.ndarray, counts: np.ndarray, method: Method) -> np.ndarray:
    """Sorted distinct values, or their ranks, centred and of unit length under counts [value, sample]."""
    scores = counts.cumsum(0) - counts / 2 if method == "spearman" else values[:, None]
    scores = scores - (scores * counts).sum(0) / counts.sum(0)
    length = np.sqrt(np.einsum("vs,vs,vs->s", scores, scores, counts))
    return scores / np.where(np.count_nonzero(counts, axis=0) > 1, length, np.nan)


def _finite(x: ArrayLike, y: ArrayLike, labels: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """The rows where x and y are both finite, as [2, row], and their labels' codes."""
    both = np.array([x, y], dtype=float)
    keep = np.isfinite(both).all(0)
    return both[:, keep], _codes(None if labels is None else np.asarray(labels)[keep], keep.sum())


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


def _resamples(units: int, seed: int, batch: int = 50) -> Iterator[np.ndarray]:
    """How often each bootstrap sample draws each unit, in batches of [unit, sample]."""
    rng = np.random.default_rng(seed)
    for _ in range(SAMPLES // batch):
        picks = rng.integers(units, size=(units, batch)) * batch + np.arange(batch)
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)


def _resampled_ratios(top: np.ndarray, bottom: np.ndarray, seed: int) -> np.ndarray:
    return np.concatenate([top @ counts / (bottom @ counts) for counts in _resamples(len(top), seed)])
