"""The savings are real: count the tokens that go through blocks."""

import pytest

import trimtab
from tests import reference
from trimtab.engine.edits import condition
from trimtab.engine.score import Scores, propensity_terms
from trimtab.measure.slope import propensities
from trimtab.models.shadow import Shadow
from trimtab.models.text import encode_pairs


def test_sweep_computes_no_token_twice_and_never_runs_the_whole_head(model, ragged, monkeypatch):
    pairs = ragged[:2]
    vectors, counted, block = trimtab.extract(trimtab.record(model, pairs)), [], Shadow.block

    def counting(self, layer, hidden, *rest):
        counted.append(hidden.shape[0] * hidden.shape[1])
        return block(self, layer, hidden, *rest)

    monkeypatch.setattr(Shadow, "block", counting)
    monkeypatch.delattr(Shadow, "logits")
    propensities(model, vectors, pairs)
    prompts = [positive.prompt for positive, _ in encode_pairs(model, pairs, "chat")]
    distinct = len({prompt[: n + 1] for prompt in prompts for n in range(len(prompt))})
    assert distinct < sum(map(len, prompts))
    assert sum(counted) == 4 * distinct + 6 * len(pairs) * (3 + 2 + 1)


@pytest.mark.parametrize("positions", ["response", "all"])
def test_long_ragged_pairs_under_many_conditions_equal_the_hook_loop(model, vector, positions):
    story = "The rain had stopped by noon and we walked on. "
    rows = [(story * (1 + n % 3), f"{story * (n % 4)}good {n}", f"no {story * (n % 2)}") for n in range(9)]
    pairs, strengths = trimtab.read_pairs(rows), [n / 40 for n in range(1, 71)]
    scores = Scores(model, propensity_terms(model, pairs, "plain"), positions)
    ours = scores.under([condition(vector, strength) for strength in strengths])
    for c in (0, 37, 69):
        for n, sides in enumerate(encode_pairs(model, pairs, "plain")):
            expected = reference.propensity(model, sides, (vector * strengths[c]).directions, positions)
            assert float(ours[c, n]) == pytest.approx(float(expected), abs=1e-3)
