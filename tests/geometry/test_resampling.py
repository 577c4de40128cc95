from itertools import combinations, product

import pytest
import torch

from trimtab import geometry
from trimtab.errors import InputError


def classes(layers, rows, dim, shift, seed=0):
    """Unit-variance classes whose means lie `shift` apart on the first axis. Layers are repeated trials."""
    positive, negative = torch.randn(2, layers, rows, dim, generator=torch.Generator().manual_seed(seed))
    positive[..., 0] += shift
    return positive, negative


@pytest.mark.parametrize(("rows", "dim", "shift"), [(40, 200, 0), (40, 200, 3), (12, 3, 2), (40, 200, 20)])
def test_intervals_cover_the_infinite_data_values(rows, dim, shift):
    positive, negative = classes(100, rows, dim, shift)
    found = geometry.uncertainty(positive, negative, range(rows))
    many = torch.sub(*classes(1, 20_000, dim, shift, seed=1))[0]
    limits = {"snr": shift**2 / (2 * dim), "alignment": (many[:, 0] / many.norm(dim=1)).mean() * (shift > 0)}
    for name, limit in limits.items():
        low, high, sample = (
            found[f"{name}_low"],
            found[f"{name}_high"],
            getattr(geometry, name)(positive, negative),
        )
        assert ((low <= limit) & (limit <= high)).float().mean() >= 0.89
        assert ((low <= sample + 1e-6) & (sample - 1e-6 <= high)).all()
    if shift == 20:
        assert (found["snr_high"] / found["snr_low"]).max() < 1.3


def test_copies_within_a_unit_add_no_confidence():
    positive, negative = classes(2, 20, 30, 2)
    once = geometry.uncertainty(positive, negative, range(20))
    copied = geometry.uncertainty(positive.repeat(1, 4, 1), negative.repeat(1, 4, 1), [*range(20)] * 4)
    torch.testing.assert_close(copied, once, rtol=0.05, atol=1e-3)


def test_the_paired_null_is_that_of_flipping_whole_units():
    positive, negative = classes(1, 9, 5, 1)
    units = torch.tensor([0, 0, 0, 1, 2, 2, 3, 4, 5])
    flips = torch.tensor(list(product([False, True], repeat=6)))[:, units, None]
    null = geometry.snr(torch.where(flips, negative, positive), torch.where(flips, positive, negative))
    found = geometry.uncertainty(positive, negative, units)
    assert found["snr_null"].item() == pytest.approx(null.mean().item(), rel=0.05)
    z = (geometry.snr(positive, negative) - null.mean()) / null.std()
    assert found["snr_z"].item() == pytest.approx(z.item(), abs=0.2)


def test_the_unpaired_null_keeps_the_sizes_of_the_classes():
    rows = classes(1, 14, 20, 0)[0]
    null = [
        geometry.snr(rows[:, list(some)], rows[:, [i for i in range(14) if i not in some]])
        for some in combinations(range(14), 3)
    ]
    found = geometry.uncertainty(rows[:, :3], rows[:, 3:], (range(3), range(3, 14)), paired=False)
    assert found["snr_null"].item() == pytest.approx(torch.cat(null).mean().item(), rel=0.05)
    assert "alignment_low" not in found


def test_reliability_predicts_the_cosine_with_the_true_direction():
    positive, negative = classes(40, 60, 200, 3)
    found = geometry.uncertainty(positive[:, :30], negative[:, :30], range(30))
    for name, rows in [("reliability", 30), ("reliability_doubled", 60)]:
        mean = (positive - negative)[:, :rows].mean(1)
        assert found[name].mean().item() == pytest.approx(
            (mean[:, 0] / mean.norm(dim=1)).mean().item(), abs=0.03
        )


def test_one_unit_tells_nothing():
    found = geometry.uncertainty(*classes(1, 6, 4, 1), [7] * 6)
    assert all(value.isnan() for value in found.values())


def test_every_row_needs_a_unit():
    with pytest.raises(InputError, match="one id for each"):
        geometry.uncertainty(*classes(1, 6, 4, 1), [0, 1])
