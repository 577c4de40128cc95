import math

import numpy as np
import pytest
from scipy import stats

from trimtab.stats import (
    Estimate,
    bootstrap_error,
    correlation,
    correlation_interval,
    mean_interval,
    partial_correlation,
    ratio_interval,
)

REFERENCE = {"pearson": stats.pearsonr, "spearman": stats.spearmanr}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_an_estimate_names_its_columns():
    assert Estimate(1, 0, 2, 0.5).named("effect") == {"effect": 1, "effect_low": 0, "effect_high": 2}


def test_equal_units_give_the_t_interval_of_their_means(rng):
    values = rng.normal(size=(5, 3))
    found = mean_interval(values.ravel(), np.repeat(list("abcde"), 3))
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(values.mean(1), 0).confidence_interval()
    )


@pytest.mark.parametrize("sizes", [[4, 4, 4], [1, 2, 20], [1, 5, 5, 10, 10], [1, 1, 1, 1, 2, 2, 3, 30]])
@pytest.mark.parametrize("between", [0, 3])
def test_few_or_unequal_units_keep_coverage(rng, sizes, between):
    units = np.repeat(np.arange(len(sizes)), sizes)
    trials = between * rng.normal(size=(500, len(sizes)))[:, units] + rng.normal(size=(500, len(units)))
    found = [mean_interval(values, units) for values in trials]
    assert np.mean([estimate.low < 0 < estimate.high for estimate in found]) >= 0.92


def test_one_unit_bounds_nothing():
    assert mean_interval([1, 3], [0, 0]) == Estimate(2, -math.inf, math.inf, math.inf)
    assert ratio_interval([1, 3], [2, 2], [0, 0]) == Estimate(1, -math.inf, math.inf, math.inf)
    assert bootstrap_error([1, 3], [0, 0]) == math.inf


def test_a_ratio_resamples_its_rows_in_pairs(rng):
    values = rng.uniform(1, 5, 30)
    found = ratio_interval(2 * values, values)
    assert (found.value, found.low, found.high) == pytest.approx((2, 2, 2))


def test_bootstrap_error_counts_units_and_not_rows(rng):
    values = rng.normal(size=100)
    found = bootstrap_error(values.repeat(4), np.arange(100).repeat(4))
    assert found == pytest.approx(stats.sem(values), rel=0.05)


@pytest.mark.parametrize("method", REFERENCE)
def test_correlation_matches_scipy_with_ties_and_gaps(rng, method):
    x = rng.integers(5, size=40).astype(float)
    y = x + 3 * rng.normal(size=40)
    found = correlation([*x, math.nan, 1], [*y, 0, math.inf], method)
    assert found == pytest.approx(tuple(REFERENCE[method](x, y)))


@pytest.mark.parametrize("method", REFERENCE)
@pytest.mark.parametrize("unit_size", [1, 4])
def test_correlation_interval_matches_scipys_bootstrap(rng, method, unit_size):
    x = rng.integers(3, size=(30, 1)) + rng.integers(2, size=(30, unit_size))
    y = x + rng.normal(size=(30, 1))

    def statistic(picks, axis):
        both = np.array([x[picks], y[picks]]).reshape(2, *picks.shape[:-1], -1)
        return stats.pearsonr(*(stats.rankdata(both, axis=-1) if method == "spearman" else both), axis=-1)[0]

    expected = stats.bootstrap([np.arange(30)], statistic, method="percentile", rng=rng).confidence_interval
    found = correlation_interval(x.ravel(), y.ravel(), method, np.arange(30).repeat(unit_size))
    assert (found.low, found.high) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("method", REFERENCE)
def test_partial_correlation_matches_regression_on_indicators(rng, method):
    labels = np.arange(40) % 4
    x, y = rng.normal(size=(2, 40)) + 2 * labels
    both = stats.rankdata([x, y], axis=1).T if method == "spearman" else np.array([x, y]).T
    indicators = np.eye(4)[labels]
    r = np.corrcoef((both - indicators @ np.linalg.lstsq(indicators, both)[0]).T)[0, 1]
    p = 2 * stats.t.sf(abs(r) * math.sqrt(35 / (1 - r**2)), 35)
    assert partial_correlation(x, y, labels, method) == pytest.approx((r, p))


@pytest.mark.parametrize(("x", "y"), [([], []), ([1, 2], [3, 4]), ([0.1, 0.1, 0.1], [1, 2, 3])])
def test_an_undefined_correlation_is_nan(x, y):
    assert np.isnan([*correlation(x, y), correlation_interval(x, y).low]).all()
