import math

import pytest
import torch

from trimtab.studies import dictionary
from trimtab.studies.dictionary import random_dictionary, tighten, welch_bound


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(dictionary, "BLOCK", 48)
    monkeypatch.setattr(dictionary, "MEASURED_ROWS", 50)


def test_the_welch_bound_is_that_of_known_equiangular_lines():
    assert (welch_bound(3, 2), welch_bound(6, 3), welch_bound(4, 4)) == pytest.approx(
        (0.5, 1 / math.sqrt(5), 0)
    )


@pytest.mark.parametrize(("size", "target"), [(40, 0.1), (64, 0.01), (320, 0.25), (320, 0.01)])
def test_tightening_meets_a_feasible_target_and_reports_what_it_reached(size, target):
    start = random_dictionary(size, 64, seed=0, whole=True)
    found = tighten(start, target)
    assert found.held.shape == (size, 64)
    assert (found.held @ found.held.T - torch.eye(size)).abs().max() == pytest.approx(
        found.coherence, abs=1e-5
    )
    assert welch_bound(size, 64) <= found.coherence < 0.6 * start.coherence
    assert (found.coherence <= target) == (target > welch_bound(size, 64))


def test_a_dictionary_that_meets_its_target_or_is_not_held_is_left_alone():
    whole, partial = (random_dictionary(100, 16, seed=0, whole=whole) for whole in (True, False))
    assert tighten(whole, 1) is whole
    assert tighten(partial, 0.1) is partial


def test_rows_generated_on_demand_are_those_of_the_whole_dictionary():
    whole, partial = (random_dictionary(300, 16, seed=3, whole=whole) for whole in (True, False))
    dense = (torch.randn(20, 300, generator=torch.Generator().manual_seed(0)) - 1.5).relu()
    for each in (whole, partial):
        torch.testing.assert_close(each.combine(dense.to_sparse()), dense @ whole.held)
