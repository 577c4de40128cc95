import numpy as np
import pytest

import trimtab
from tests import reference, toys
from trimtab.measure.cost import Outcome
from trimtab.models.text import encode_pairs
from trimtab.tuning.search import settle
from trimtab.tuning.traits import instructed

SENTIMENT = trimtab.read_pairs("sentiment")


def test_fit_confirms_a_vector_within_the_budget(fitted):
    assert fitted.verdict == "steerable"
    assert fitted.effect > fitted.effect_low > 0.1 and fitted.effect > max(fitted.controls)
    assert len(fitted.controls) == 19
    assert 0.1 < fitted.cost <= 0.3
    assert fitted.text_effect_low > 0.5
    assert fitted.vector.evidence["effect"] == fitted.effect
    assert fitted.all_positions["verdict"] == "steerable" and fitted.all_positions["cost"] <= 0.3


def test_effect_is_the_saved_vectors_gain_on_pairs_that_chose_nothing(trained, fitted):
    *used, held_out = SENTIMENT.split(0.5, 0.25, 0.25)
    assert list(fitted.examples.positive) == [pair.positive for pair in held_out]
    assert not {pair.group for part in used for pair in part} & {pair.group for pair in held_out}
    gains = [
        float(
            reference.propensity(trained, sides, fitted.vector.directions)
            - reference.propensity(trained, sides)
        )
        for sides in encode_pairs(trained, held_out, "plain")
    ]
    assert fitted.effect == pytest.approx(np.mean(gains), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_labels_flipped_at_random_do_not_steer(trained, seed):
    result = trimtab.fit(trained, toys.flipped(SENTIMENT, seed))
    assert (result.verdict, result.vector) == ("not steerable", None)


def test_a_setting_that_loops_or_gives_nan_is_backed_away_from(vector):
    class Text:
        def outcomes(self, vectors):
            norm = vectors[0].relative_norms[1]
            return [
                Outcome(None, np.full((2, 1, 1), np.nan if norm > 0.5 else -0.2), 0.0, 0.6 * (norm > 0.2))
            ]

    settled, outcome = settle(vector, Text(), 0.3)
    assert settled.relative_norms[1] <= 0.2 and outcome.within(0.3)


@pytest.mark.parametrize("method", ["pca", "whitened", "trained", "best"])
def test_every_method_gives_an_ordinary_confirmed_vector(trained, method):
    result = trimtab.fit(trained, SENTIMENT, method=method, layers=[2], positions="all")
    assert result.verdict == "steerable"
    assert result.vector.layers == [2] and (method == "best" or result.vector.method == method)


def test_fit_with_k_confirms_the_signs_themselves(trained):
    result = trimtab.fit(trained, SENTIMENT, k=6, positions="all")
    assert result.verdict == "steerable" and result.cost <= 0.3
    assert result.vector.values.count_nonzero() == 6 and len(result.vector.values.abs().unique()) == 2


def test_unpaired_examples_are_judged_by_a_scorer_or_refused(trained):
    rows = [
        {"text": getattr(p, side), "label": side} for p in SENTIMENT[::7] for side in ("positive", "negative")
    ]
    with pytest.raises(trimtab.InputError, match="--scorer"):
        trimtab.fit(trained, rows)
    result = trimtab.fit(trained, rows, scorer="vader", layers=[2], positions="all")
    assert (result.verdict, result.effect_unit) == ("steerable", "scorer points")
    assert result.effect == pytest.approx(result.text_effect)


def test_trait_pairs_stand_under_the_bare_question_and_are_saved(model, tmp_path):
    result = trimtab.fit(model, trait="cheerful", opposite="gloomy", layers=[2], positions="all", scorer=len)
    result.save(tmp_path)
    pairs = trimtab.read_pairs(tmp_path / "pairs.jsonl")
    assert len(pairs) > 100 and not any("cheerful" in pair.prompt for pair in pairs)
    first, second = pairs.split()
    assert not {pair.prompt for pair in first} & {pair.prompt for pair in second}
    examples = result.rows["examples"]
    asked = examples[["prompt", "positive", "negative"]].assign(
        prompt=[instructed(prompt, "cheerful") for prompt in examples.prompt]
    )
    told = [reference.propensity(model, s) for s in encode_pairs(model, trimtab.read_pairs(asked), "chat")]
    assert result.prompting["effect"] == pytest.approx(np.mean(told) - examples.unsteered.mean(), abs=1e-2)
    assert {"cost", "text_effect"} < result.prompting.keys()
