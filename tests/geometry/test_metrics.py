import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import optimize, spatial

from trimtab import geometry
from trimtab.geometry import CapacitySettings
from trimtab.geometry.manifold import cone_projection

RAW = CapacitySettings(rows=1000, probes=400, gaussianise=False)


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def test_snr_and_alignment_match_their_formulas():
    positive, negative = normal(3, 20, 8) + 0.5, normal(3, 20, 8, seed=1)
    found = geometry.signatures(positive, negative)
    for layer, (p, n) in enumerate(zip(positive.numpy(), negative.numpy(), strict=True)):
        mean = (p - n).mean(0)
        noise = np.trace(np.cov(p.T)) + np.trace(np.cov(n.T))
        cosines = [1 - spatial.distance.cosine(mean, row) for row in p - n]
        expected = {
            "signal": mean @ mean,
            "noise": noise,
            "snr": mean @ mean / noise,
            "alignment": np.mean(cosines),
        }
        assert {name: found[name][layer].item() for name in expected} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("dim", [2, 5])
def test_intrinsic_dim_finds_the_dimension_of_an_embedded_gaussian(dim):
    negative = normal(1, 1000, 40, seed=2)
    positive = negative + normal(1, 1000, dim) @ torch.linalg.qr(normal(40, dim, seed=1)).Q.T
    assert geometry.intrinsic_dim(positive, negative).item() == pytest.approx(dim, rel=0.12)


def test_intrinsic_dim_counts_duplicates_once():
    positive, negative = normal(2, 50, 6), normal(2, 50, 6, seed=1)
    twice = geometry.intrinsic_dim(positive.repeat(1, 2, 1), negative.repeat(1, 2, 1))
    torch.testing.assert_close(twice, geometry.intrinsic_dim(positive, negative))


@pytest.mark.parametrize(("dim", "offset"), [(100, 0), (20, 0), (10, 0), (100, 100)])
def test_cone_projection_matches_nonnegative_least_squares(dim, offset):
    rays = normal(2, 40, dim).double() + offset
    rays[:, 20:] *= -1
    rays /= rays.norm(dim=-1, keepdim=True)
    probes = normal(dim, 10, seed=1).double()
    expected = [[t @ t - optimize.nnls(r.T, t)[1] ** 2 for t in probes.T.numpy()] for r in rays.numpy()]
    np.testing.assert_allclose(cone_projection(rays, probes), expected, rtol=2e-3)


@pytest.mark.parametrize("gaussianise", [False, True])
def test_random_points_need_half_as_many_dimensions_as_points(gaussianise):
    settings = CapacitySettings(gaussianise=gaussianise)
    found = geometry.capacity(normal(1, 30, 500), normal(1, 30, 500, seed=1), settings=settings)
    assert 2 / found.item() == pytest.approx(60 / 2, rel=0.06)


def test_random_projections_become_separable_at_the_critical_dimension():
    positive, negative = normal(1, 30, 80) + 0.2, normal(1, 30, 80, seed=1) - 0.2
    critical = round(2 / geometry.capacity(positive, negative, settings=RAW).item())
    signed, rng = torch.cat([positive[0], -negative[0]]).numpy(), np.random.default_rng(0)

    def separable(dim):
        points = signed @ rng.normal(size=(80, dim))
        return optimize.linprog(np.zeros(dim), -points, -np.ones(60), bounds=(None, None)).success

    below, at, above = (np.mean([separable(critical + step) for _ in range(60)]) for step in (-7, 0, 7))
    assert critical < 26
    assert below < 0.2 and 0.25 < at < 0.75 and above > 0.8


def test_gradient_steps_overstate_capacity_until_they_converge():
    positive, negative = normal(2, 15, 60) + 2.2, normal(2, 10, 60, seed=1) + 2
    converged, early, late = (
        geometry.capacity(positive, negative, settings=replace(RAW, probes=20, steps=steps))
        for steps in (None, 5, 5000)
    )
    assert (early > 1.2 * converged).all()
    torch.testing.assert_close(late, converged, rtol=2e-3, atol=0)


def test_gaussianised_capacity_ignores_the_scale_of_a_feature():
    positive, negative, scale = normal(1, 20, 30) + 0.3, normal(1, 20, 30, seed=1), 2.0 ** torch.arange(30)
    assert geometry.capacity(positive * scale, negative * scale) == geometry.capacity(positive, negative)


def test_unpaired_classes_may_differ_in_size():
    found = geometry.signatures(normal(2, 70, 8), normal(2, 9, 8, seed=1), paired=False)
    assert found.keys() == {"snr", "signal", "noise", "capacity"}
    assert all(value.shape == (2,) and value.isfinite().all() for value in found.values())


def test_identical_classes_have_no_signal_and_no_direction():
    rows = normal(1, 10, 4)
    found = geometry.signatures(rows, rows)
    assert found["snr"] == 0
    assert found["alignment"].isnan() and found["intrinsic_dim"].isnan()


def test_a_pair_that_does_not_differ_counts_as_unaligned():
    positive = torch.tensor([[[1.0, 0], [2, 0], [0, 0], [3, 0]]])
    assert geometry.alignment(positive, torch.zeros(1, 4, 2)) == 0.75


@pytest.mark.parametrize("rows", [0, 1, 2, 3])
@pytest.mark.parametrize("scale", [0, 1])
def test_tiny_and_constant_inputs_give_one_value_a_layer(rows, scale):
    positive, negative = scale * normal(2, rows, 4), scale * normal(2, rows, 4, seed=1)
    found = geometry.signatures(positive, negative) | geometry.uncertainty(positive, negative, range(rows))
    assert all(value.shape == (2,) for value in found.values())


def test_a_layer_that_overflowed_is_nan_and_spares_the_others():
    positive, negative = normal(2, 10, 4), normal(2, 10, 4, seed=1)
    positive[0, 0, 0] = math.nan
    found = geometry.signatures(positive, negative) | geometry.uncertainty(positive, negative, range(10))
    assert all(value[0].isnan() and value[1].isfinite() for value in found.values())


def test_half_precision_does_not_overflow():
    positive, negative = (1000 * normal(1, 10, 64)).half(), (1000 * normal(1, 10, 64, seed=1)).half()
    found, expected = (
        geometry.signatures(positive, negative),
        geometry.signatures(positive.float(), negative.float()),
    )
    torch.testing.assert_close(found, expected)
