"""How far to trust SNR and alignment: intervals, a shuffled-label null, and the worth of more data.

Whole units are resampled or relabelled. Each statistic is a quadratic form in the units' weights, so one
Gram matrix serves every draw.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import torch
from scipy import stats
from torch import Tensor

from trimtab.errors import InputError
from trimtab.geometry.separation import alignment, inverse, snr

DRAWS = 1000

Ids = Sequence[int] | Tensor


@dataclass(frozen=True)
class _Mean:
    """A mean [dim], and each unit's share of its error [unit, dim]."""

    value: Tensor
    errors: Tensor


@dataclass(frozen=True)
class _Units:
    """Which unit each row of one class is in [row], and each unit's count of such rows [unit]."""

    codes: Tensor
    sizes: Tensor

    def totals(self, rows: Tensor) -> Tensor:
        return rows.new_zeros(len(self.sizes), *rows.shape[1:]).index_add_(0, self.codes, rows)

    def mean(self, rows: Tensor) -> _Mean:
        value, count = rows.mean(0), len(rows)
        # A unit pulls the mean towards itself, which hides this share of its squared error.
        hidden = torch.where(self.sizes < count, self.sizes / count, math.nan)
        return _Mean(value, self.totals(rows - value) / (count * (1 - hidden).sqrt())[:, None])


def uncertainty(
    positive: Tensor, negative: Tensor, units: Ids | tuple[Ids, Ids], *, paired: bool = True, seed: int = 0
) -> dict[str, Tensor]:
    """Statistics of each layer, by name. A class with under two units gives NaN.

    `units` holds an id for each pair or, for unpaired rows, the ids of each class's rows.

    - `snr_low`, `snr_high` and, for pairs, `alignment_low`, `alignment_high`: a 95% interval for the value
      with infinite data. A sample overstates both, so the interval is stretched to hold the sample's value.
    - `snr_null`, `snr_z`: the mean SNR under shuffled labels, and the null's standard deviations above it.
    - `reliability`, `reliability_doubled`: the cosine of the mean difference with its infinite-data limit,
      and what twice the units would make of it.
    """
    classes = _classes(cast(Sequence[Ids], (units, units) if paired else units), positive, negative)
    count = len(classes[0].sizes)
    generator = torch.Generator().manual_seed(seed)
    picks = torch.randint(max(count, 1), (DRAWS, count), generator=generator)
    surplus = torch.full(picks.shape, -1.0).scatter_add_(
        1, picks, torch.ones(picks.shape)
    )  # times drawn, less 1
    signs = _relabellings(classes, generator)
    layers = [
        _layer(p.cpu().float(), n.cpu().float(), classes, surplus, signs, paired)
        for p, n in zip(positive, negative, strict=True)
    ]
    return {name: torch.stack([layer[name] for layer in layers]).to(positive.device) for name in layers[0]}


def _classes(ids: Sequence[Ids], positive: Tensor, negative: Tensor) -> list[_Units]:
    """Both classes' units, numbered together: an id that is in both names one unit."""
    rows = [positive.shape[1], negative.shape[1]]
    if [len(part) for part in ids] != rows:
        raise InputError(f"units must hold one id for each of {rows[0]} positive and {rows[1]} negative rows")
    names, codes = torch.cat([torch.as_tensor(part).cpu() for part in ids]).unique(return_inverse=True)
    return [_Units(part, part.bincount(minlength=len(names)).float()) for part in codes.split(rows)]


def _relabellings(classes: list[_Units], generator: torch.Generator) -> Tensor:
    """[draw, unit], −1 where a unit's rows change class.

    A unit with rows of both classes flips by a coin. The others trade labels, to keep the balance.
    """
    labels = classes[0].sizes.sign() - classes[1].sizes.sign()
    pure = labels[labels != 0]
    signs = 2.0 * torch.randint(2, (DRAWS, len(labels)), generator=generator) - 1
    signs[:, labels != 0] = pure * pure[torch.rand(DRAWS, len(pure), generator=generator).argsort(1)]
    return signs


def _layer(
    positive: Tensor, negative: Tensor, classes: list[_Units], surplus: Tensor, signs: Tensor, paired: bool
) -> dict[str, Tensor]:
    plus, minus = classes[0].mean(positive), classes[1].mean(negative)
    difference = _Mean(plus.value - minus.value, plus.errors - minus.errors)
    signals = _product_draws(difference, difference, surplus).clamp_min(0)
    noises = _spread_draws(positive, classes[0], surplus) + _spread_draws(negative, classes[1], surplus)
    observed = snr(positive[None], negative[None])[0]
    count = min(int(units.sizes.count_nonzero()) for units in classes)
    result = _bounds("snr", observed, signals / noises, count)
    if paired:
        gaps = positive - negative
        direction = classes[0].mean(gaps * inverse(gaps.norm(dim=1, keepdim=True)))
        limit = _product_draws(direction, direction, surplus).clamp(0, 1).sqrt()  # by Cauchy-Schwarz
        draws = (_product_draws(direction, difference, surplus) * inverse(signals.sqrt())).clamp(
            -limit, limit
        )
        result |= _bounds("alignment", alignment(positive[None], negative[None])[0], draws, count)
    null = _null_snr(positive, negative, classes, signs)
    null = null[null.isfinite()] if count > 1 else null[:0]
    error = difference.errors.square().sum() if count > 1 else torch.tensor(math.nan)
    true_signal = (difference.value.square().sum() - error).clamp_min(0)
    return result | {
        "snr_null": null.mean(),
        "snr_z": (observed - null.mean()) / (null - null.mean()).square().mean().sqrt(),
        "reliability": (true_signal / (true_signal + error)).sqrt(),
        "reliability_doubled": (true_signal / (true_signal + error / 2)).sqrt(),
    }


def _quadratic(weights: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """wᵀABᵀw for each draw w: through the Gram matrix, unless there are so many units that it is slower."""
    return (torch.linalg.multi_dot([weights, a, b.T]) * weights).sum(1)


def _product_draws(a: _Mean, b: _Mean, surplus: Tensor) -> Tensor:
    """Bootstrap draws of a·b, less each unit's error times itself: that term is all of the upward bias."""
    own = (a.errors * b.errors).sum(1)
    linear = surplus @ (a.errors @ b.value + b.errors @ a.value)
    return a.value @ b.value + linear + _quadratic(surplus, a.errors, b.errors) - (1 + surplus.square()) @ own


def _spread_draws(rows: Tensor, units: _Units, surplus: Tensor) -> Tensor:
    """Bootstrap draws of tr Σ, to first order in its logarithm so that they stay positive."""
    spread = units.mean((rows - rows.mean(0)).square().sum(1, keepdim=True))
    factor = (surplus @ spread.errors * inverse(spread.value)).exp()
    return (spread.value * factor * len(rows) / (len(rows) - 1)).flatten()


def _null_snr(positive: Tensor, negative: Tensor, classes: list[_Units], signs: Tensor) -> Tensor:
    """The SNR under each relabelling. About the pooled mean, the classes' sums are opposite vectors."""
    centre = torch.cat([positive, negative]).mean(0)
    positive, negative = positive - centre, negative - centre

    def relabelled(plus: Tensor, minus: Tensor) -> Tensor:
        """The new classes' sums [class, draw] of what each unit has in either class."""
        excess = signs @ (plus - minus)
        return ((plus + minus).sum() + torch.stack([excess, -excess])) / 2

    half = (classes[0].totals(positive) - classes[1].totals(negative)) / 2
    square_sum = _quadratic(signs, half, half)
    rows = relabelled(classes[0].sizes, classes[1].sizes)
    squares = relabelled(
        classes[0].totals(positive.square().sum(1)), classes[1].totals(negative.square().sum(1))
    )
    noises = ((squares - square_sum / rows) / (rows - 1)).sum(0)
    return square_sum * (1 / rows).sum(0).square() / noises


def _bounds(name: str, observed: Tensor, draws: Tensor, units: int) -> dict[str, Tensor]:
    """Percentiles, widened as a t interval is when there are few units, and stretched to hold `observed`."""
    low = high = torch.tensor(math.nan)
    if units > 1:
        tail = float(stats.norm.sf(stats.t.ppf(0.975, units - 1)))
        low, high = draws.nanquantile(torch.tensor([tail, 1 - tail]), interpolation="nearest")
    return {f"{name}_low": low.minimum(observed), f"{name}_high": high.maximum(observed)}
