import numpy as np
import pytest

import trimtab
from tests import reference
from trimtab.data import neutral_prompts
from trimtab.engine.edits import condition
from trimtab.engine.sample import sample
from trimtab.measure.cost import FreeText, Outcome, repeated_share
from trimtab.measure.diagnosis import diagnosis
from trimtab.measure.probe import Probe, scale_to
from trimtab.measure.scorers import load_scorer
from trimtab.measure.verdict import grade
from trimtab.models.text import encode_pairs


def test_sweep_gives_the_least_squares_slope_and_the_share_that_moves_the_wrong_way(model, vector, ragged):
    strengths = [-1, 0.5, 2]
    values = [
        [
            reference.propensity(model, sides, (vector * s).directions)
            for sides in encode_pairs(model, ragged, "chat")
        ]
        for s in strengths
    ]
    slopes = np.polyfit(strengths, np.array(values, dtype=float), 1)[0]
    (row,) = trimtab.sweep(model, vector, ragged, strengths).itertuples()
    assert row.slope == pytest.approx(slopes.mean(), abs=1e-4)
    assert row.slope_low < row.slope < row.slope_high
    assert 0 < row.wrong_way == (slopes < 0).mean() < 1


@pytest.mark.parametrize("positions", ["response", "all"])
def test_forecast_is_the_slope_at_small_strengths(model, ragged, positions):
    vectors = trimtab.extract(trimtab.record(model, ragged))
    near = trimtab.sweep(model, vectors, ragged, [-0.02, 0.02], positions=positions)
    np.testing.assert_allclose(
        trimtab.forecast(model, vectors, ragged, positions=positions).forecast, near.slope, atol=5e-3
    )


def test_diagnosis_tells_a_model_that_steers_from_one_that_does_not(trained, model):
    pairs = trimtab.read_pairs("sentiment")
    assert diagnosis(trained, pairs).verdict == "steerable"
    assert diagnosis(model, pairs).verdict == "not steerable"


def test_cost_is_extra_nll_under_the_unsteered_model_in_both_directions(model, vector):
    text = FreeText(model, ["We left", "It"], "plain", samples=2)
    (outcome,) = text.outcomes([vector])
    drawn = sample(model, text.tokens, [(), condition(vector), condition(-vector)], text.sampling).tokens
    nll = [
        np.mean([reference.nll(model, p, t) for p, t in zip(text.tokens, row[:, 0], strict=True)])
        for row in drawn
    ]
    assert outcome.cost.value == pytest.approx((nll[1] + nll[2]) / 2 - nll[0], abs=1e-4)


def test_loops_and_nan_are_within_no_budget():
    assert repeated_share((1, 2, 3, 4, 5)) == 0
    assert repeated_share((1, 2) * 6) == 0.8
    cheap, texts = np.full((2, 1, 1), -0.5), np.array([])
    assert Outcome(texts, cheap, 0.0, 0.05).within(0.3)
    assert not Outcome(texts, cheap, 0.0, 0.1).within(0.3)
    assert not Outcome(texts, cheap * np.nan, 0.0, 0.0).within(0.3)


def test_no_verdict_rests_on_rounding_noise():
    bounds = [0.11, 0.05, 0.003, -1, np.nan]
    assert list(map(grade, bounds)) == ["steerable", "weak"] + ["not steerable"] * 3


@pytest.mark.parametrize("start", [1e-2, 1, 10])
def test_scaling_reaches_a_kl_from_far_off(model, vector, start):
    probe = Probe.over(FreeText(model, neutral_prompts("plain"), "plain", 24), "response")[0]
    assert probe.kl(vector * start * scale_to(probe.kl, vector * start, 0.05)) == pytest.approx(0.05, rel=0.1)


def test_scorers_order_texts_and_refuse_nonsense():
    up, down = load_scorer("vader")(["What a lovely day", "What a horrid day"])
    assert up > 0 > down
    assert load_scorer(len)(["abc"]).tolist() == [3]
    with pytest.raises(trimtab.InputError, match="finite number"):
        load_scorer(lambda text: float("nan"))(["abc"])


def test_hub_classifier_scores_its_positive_label(hub_model):
    hub_model("openai-community/openai-gpt")  # skips where there is no hub
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    up, down = load_scorer(name)(["What a lovely day", "What a horrid day"])
    assert up > 0.9 and down < -0.9
    assert load_scorer(f"{name}:negative")(["What a lovely day"])[0] == pytest.approx(-up, abs=1e-4)
