import pytest
import torch

import trimtab
from trimtab.vectors.activations import Activations
from trimtab.vectors.extraction import METHODS, flipped_controls
from trimtab.vectors.identity import Identity
from trimtab.vectors.sparsify import cosine, energy_curve, sparsify


def planted(signal, spread, rows=400):
    """Two classes that differ by `signal`, with noise of this size in each channel."""
    positive, negative = (
        torch.randn(2, 1, rows, len(signal), generator=torch.Generator().manual_seed(0)) * spread
    )
    positive, units = positive + signal, list(range(rows))
    difference, ones = (positive - negative).mean(1), torch.ones(1)
    return Activations(
        difference,
        positive,
        negative,
        (units, units),
        True,
        ones,
        ones,
        Identity("m", len(signal)),
        "plain",
        {},
    )


@pytest.mark.parametrize("method", METHODS)
def test_swapping_labels_negates_vector(model, method):
    pairs = trimtab.read_pairs("sentiment")[::15]
    vector, swapped = (
        trimtab.extract(trimtab.record(model, p), method)[2].values for p in (pairs, pairs.swapped())
    )
    torch.testing.assert_close(swapped, -vector, atol=1e-4, rtol=1e-3)


def test_pca_keeps_the_signal_that_centring_would_erase():
    signal = torch.tensor([3.0, -2, 0, 0, 1])
    assert cosine(trimtab.extract(planted(signal, 0.2), "pca").values, signal) > 0.99


def test_whitening_divides_by_the_variance_and_keeps_the_length():
    spread = torch.tensor([1.0, 2, 3, 1])
    activations = planted(torch.ones(4) * 3, spread, rows=2000)
    whitened = trimtab.extract(activations, "whitened").values
    assert cosine(whitened, spread**-2) > 0.99
    assert whitened.norm() == pytest.approx(float(activations.difference.norm()))


def test_controls_hold_none_of_a_clean_signal():
    activations = planted(torch.ones(16), 0.01, rows=15)
    controls = flipped_controls(activations, 0, 19, seed=0)
    assert len(controls.unique(dim=0)) == 19
    assert all(abs(cosine(control, torch.ones(16))) < 0.05 for control in controls)


def test_sparse_families_keep_k_coordinates_and_the_norm():
    values = torch.tensor([1.0, -4, 2, 0.5, 3])
    torch.testing.assert_close(sparsify(values, 2, "top"), torch.tensor([0, -0.8, 0, 0, 0.6]) * values.norm())
    torch.testing.assert_close(
        sparsify(values, 2, "sign"), torch.tensor([0, -1, 0, 0, 1]) * values.norm() / 2**0.5
    )
    drawn = [sparsify(values, 2, "random", seed) for seed in range(6)]
    assert all(each.count_nonzero() == 2 and each.norm() == pytest.approx(5.5) for each in drawn)
    assert len(torch.stack(drawn).unique(dim=0)) > 1
    assert energy_curve(values)[1] == pytest.approx(cosine(sparsify(values, 2, "top"), values) ** 2)


@pytest.mark.parametrize("k", [0, -1, 6])
def test_k_out_of_range_is_refused(k):
    with pytest.raises(trimtab.InputError, match="out of range"):
        sparsify(torch.ones(5), k, "top")
