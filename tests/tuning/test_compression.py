from itertools import combinations, product

import numpy as np
import pytest
import torch

import trimtab
from trimtab.data import neutral_prompts
from trimtab.engine.edits import condition
from trimtab.engine.sample import divergence
from trimtab.measure.cost import FreeText
from trimtab.measure.probe import Probe
from trimtab.tuning.distil import fisher_rows
from trimtab.tuning.signs import SignSearch


@pytest.fixture
def probes(model):
    return Probe.over(FreeText(model, neutral_prompts("plain"), "plain", 48, seed=5), "response", lines=24)


def test_sign_search_finds_the_optimum_of_a_small_problem():
    generator = torch.Generator().manual_seed(0)
    rows = torch.randn(40, 10, generator=generator) @ torch.randn(10, 10, generator=generator)
    fisher, dense = (rows.T @ rows).numpy(), torch.randn(10, generator=generator)

    def merit(u):
        return u @ fisher @ dense.numpy() / np.sqrt(u @ fisher @ u)

    every = [
        np.bincount(at, signs, 10)
        for at in combinations(range(10), 3)
        for signs in product([1, -1], repeat=3)
    ]
    assert merit(SignSearch(rows).optima(rows.T @ rows @ dense, 3, seed=0)[0].numpy()) == pytest.approx(
        max(map(merit, every))
    )


def test_fisher_rows_give_the_curvature_of_kl(vector, probes):
    small = vector.with_directions({3: vector.values * 0.1})
    quadratic = float((fisher_rows(probes, 3, seed=0) @ small.values).square().sum()) / 2
    assert quadratic == pytest.approx(np.mean([probe.kl(small) for probe in probes]), rel=0.15)


def test_distilled_signs_imitate_the_dense_vector_better_than_the_largest(model, vector, request):
    loud = vector.values.abs().topk(4).indices
    model.hf_model.model.norm.weight.data[loud] = 0  # the head cannot see the largest coordinates
    dense = trimtab.Vector({3: vector.values * 0.5}, model.identity, format="plain").for_any_model()
    distilled, largest = (trimtab.compress(dense, 8, sparsify=s, model=model) for s in ("distilled", "sign"))
    probes = request.getfixturevalue("probes")  # of the altered model
    target, ours, theirs = (probes[0].log_probs(condition(v)) for v in (dense, distilled, largest))
    assert divergence(target, ours).mean() < 0.8 * divergence(target, theirs).mean()
    assert distilled.values.count_nonzero() == 8 and len(distilled.values.abs().unique()) == 2
    assert probes[0].kl(distilled) == pytest.approx(probes[0].kl(dense), rel=0.25)


def test_keeping_more_of_the_effect_takes_more_coordinates(model, vector):
    few, many = (trimtab.compress(vector, keep=share, sparsify="top", model=model) for share in (0.5, 0.95))
    assert 1 <= few.values.count_nonzero() < many.values.count_nonzero() < 32


def test_dense_vectors_evidence_does_not_carry_over(fitted):
    assert trimtab.compress(fitted.vector, 12, sparsify="sign").evidence == {}
