import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from tests import reference
from trimtab.engine.edits import condition
from trimtab.engine.nucleus import Noise, Sampling, draw
from trimtab.engine.sample import sample

PROMPTS = [(1, 30, 31, 40, 41), (1, 30, 31, 50), (1, 30, 31)]
DISTRIBUTIONS = {
    "peaked": torch.linspace(0, -9, 40)[torch.randperm(40, generator=torch.Generator().manual_seed(0))],
    "nearly flat": torch.linspace(0, 0.05, 301),
    "flat": torch.zeros(301),
    "tied at the edge": torch.tensor([0.0, 2.1, 0.0, 0.0, 0.0, -torch.inf, 0.0, 0.0]),
}


@pytest.mark.parametrize("top_p", [0.05, 0.5, 0.9, 1.0])
@pytest.mark.parametrize("name", DISTRIBUTIONS)
def test_draws_follow_sorted_nucleus_sampling(name, top_p):
    logits, count = DISTRIBUTIONS[name], 20_000
    p, order = (logits / 0.8).double().softmax(0).sort(descending=True, stable=True)
    exact = torch.zeros_like(p).scatter(0, order, p * (p.cumsum(0) - p < top_p))
    waits = Noise(0, (), 0, torch.device("cpu")).next(count * len(logits)).view(count, -1)
    seen = draw(logits.expand(count, -1), waits, Sampling(top_p=top_p)).bincount(minlength=len(logits))
    assert seen[exact == 0].sum() == 0
    expected = exact / exact.sum() * count
    common = expected > 5
    if common.sum() > 1:
        assert (
            chisquare(seen[common], expected[common] * seen[common].sum() / expected[common].sum()).pvalue
            > 1e-4
        )


def test_batch_size_company_and_path_change_no_draw(model, vector):
    conditions = [condition(vector, 0.3), (), condition(vector, -0.2, positions="all")]
    whole = sample(model, PROMPTS, conditions, Sampling(8), repeats=2, measure=True)
    assert len(set(whole.tokens.ravel())) > 12
    alone = sample(model, PROMPTS[1:2], conditions[2:], Sampling(8), repeats=2)
    assert (alone.tokens[0, 0] == whole.tokens[2, 1]).all()
    for model.path, model.batch_scale in (("shared", 1e-9), ("cache", 1), ("plain", 1)):
        again = sample(model, PROMPTS, conditions, Sampling(8), repeats=2, measure=True)
        assert (again.tokens == whole.tokens).all()
        np.testing.assert_allclose([again.nll, again.kl], [whole.nll, whole.kl], atol=1e-4)


def test_conditions_share_random_numbers_and_seeds_do_not(model, vector):
    first, second = (
        sample(model, PROMPTS, [(), condition(vector, 1e-5)], Sampling(8, seed=s)) for s in (0, 1)
    )
    assert (first.tokens[0] == first.tokens[1]).all()
    assert (first.tokens[0] != second.tokens[0]).all()


def test_kl_is_of_the_steered_model_from_the_unsteered(model, vector):
    drawn = sample(model, PROMPTS[:1], [condition(vector)], Sampling(5), measure=True)
    text, start = PROMPTS[0] + drawn.tokens[0, 0, 0][:-1], len(PROMPTS[0]) - 1
    log_q, log_p = (
        reference.forward(model, text, steps, start)[0][start:] for steps in (vector.directions, {})
    )
    assert drawn.kl[0, 0, 0] == pytest.approx(float((log_q.exp() * (log_q - log_p)).sum(1).mean()), abs=1e-4)


def test_a_row_ends_at_its_stop_token_and_the_others_go_on(model):
    free = sample(model, PROMPTS, [()], Sampling(8)).tokens[0, :, 0]
    model.hf_model.generation_config.eos_token_id = [free[0][2]]
    stopped = sample(model, PROMPTS, [()], Sampling(8)).tokens[0, :, 0]
    assert list(stopped) == [free[0][:3], free[1], free[2]]
