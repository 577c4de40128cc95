"""Is the answer good? Checks of `fit`, and vectors compared at equal measured cost."""

import re
from collections import Counter
from dataclasses import replace

import numpy as np
import torch

import trimtab
from bench import baselines
from bench.timing import timed
from tests.toys import flipped
from trimtab.data import LEXICONS, fitting_prompts, neutral_prompts
from trimtab.measure.cost import FreeText
from trimtab.measure.gauges import PropensityGauge
from trimtab.measure.probe import Probe
from trimtab.measure.scorers import load_scorer
from trimtab.models.text import choose_format, encode_pairs
from trimtab.tuning.fit import Options
from trimtab.tuning.search import first_guess
from trimtab.tuning.train import train
from trimtab.vectors.sparsify import cosine, strongest

CLASSIFIER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
BUDGET = Options().budget
NORMS = [0.05 * 2 ** (n / 2) for n in range(11)]


def null(model, pairs):
    """How often 100 runs on labels flipped at random say that the model steers."""
    return dict(Counter(trimtab.fit(model, flipped(pairs, seed), seed=seed).verdict for seed in range(100)))


def grid(model, pairs):
    """`fit` against the best cell of every layer x 11 relative norms, on its confirmation pairs and prompts.

    Every cell's effect is measured. Cells are then sampled from the largest effect down until one is within
    the budget; once a layer's cell is over it, that layer's stronger cells are taken to be over it too.
    """
    found, seconds = timed(lambda: trimtab.fit(model, pairs))
    train_pairs, search_pairs, held_out = pairs.split(0.5, 0.25, 0.25)
    vectors = trimtab.extract(trimtab.record(model, train_pairs))
    cells = {(n, norm): vectors[n].at_relative_norm(norm) for n in vectors.layers for norm in NORMS}
    gains = PropensityGauge(model, held_out, found.format, "response").gains(list(cells.values())).mean(1)
    effects = dict(zip(cells, gains, strict=True))
    text = FreeText(model, neutral_prompts(found.format), found.format)
    best = None
    for layer in vectors.layers:
        for norm in NORMS:
            if effects[layer, norm] > max(0.9 * found.effect, effects.get(best, 0)):
                if not text.outcomes([cells[layer, norm]])[0].within(BUDGET):
                    break
                best = layer, norm

    # With hooks, every cell costs the same: its pairs once, and 96 samples in each direction.
    step, rows = cells[found.layer, NORMS[4]].values, encode_pairs(model, search_pairs, found.format)
    loop = baselines.HookLoop(
        model, [sides for sides in rows if {len(side.completion) for side in sides} == {2}]
    )
    cell = timed(lambda: loop.run(found.layer, step))[1]
    cell += 2 * timed(lambda: baselines.generate(model, text.tokens * text.repeats, found.layer, step))[1]
    return {
        "fit": [found.layer, found.relative_norm, found.effect, found.cost],
        "best_cell_over_90_percent_of_fit": best and [*best, effects[best]],
        "seconds": seconds,
        "hook_cell_seconds": cell,
        "times_faster_than_hook_grid": cell * len(cells) / seconds,
    }


def compare(
    model, pairs, layer, variants="sign-12,distilled-12,distilled-48,trained", samples=384, read="last"
):
    """Text effects at the default budget, as ratios to the mean difference and to the first variant.

    Vectors are made on the fitting prompts. On other prompts, pilot samples set each strength from its cost
    alone; fresh ones, `samples` in each direction, then give the effects and costs.
    The remaining gap to the budget is closed by taking cost as quadratic and effect as linear in strength.
    Intervals resample prompts, and so include the error of the costs.
    """
    format = choose_format(model, None)
    train_pairs, search_pairs = pairs.split(2 / 3, 1 / 3)
    activations = trimtab.record(model, train_pairs, read=read)
    dense = replace(trimtab.extract(activations)[layer], format=format, positions="all").at_relative_norm(0.3)
    fitting = FreeText(model, fitting_prompts(format), format, 48, seed=1)
    probes, made, seconds = Probe.over(fitting, "all"), {}, {}

    def make(name):
        family, _, k = name.partition("-")
        if family == "trained":
            judge = PropensityGauge(model, search_pairs.limit(128), activations.format, "all")
            return train(
                replace(dense, format=activations.format), train_pairs.limit(256), judge, probes, BUDGET, 0
            )
        if family in ("loud", "quiet"):  # only, or all but, the channels of highest variance
            loud = torch.zeros(model.width).index_fill(
                0, strongest(activations.channel_std[layer], int(k)), 1
            )
            return dense.with_directions({layer: dense.values * (loud if family == "loud" else 1 - loud)})
        if k:
            return trimtab.compress(dense, int(k), sparsify=family, model=model)
        return dense.with_directions(trimtab.extract(activations, family)[layer].directions)

    for name in ["mean", *variants.split(",")]:
        made[name], seconds[name] = timed(lambda: make(name))  # noqa: B023
    candidates = [first_guess(vector, probes[0], BUDGET) for vector in made.values()]
    pilot = FreeText(model, neutral_prompts(format), format, 72, seed=3)
    for candidate in candidates:
        while len(candidate.sampled) < 3 and not candidate.settled:
            candidate.sample(pilot, BUDGET)
    outcomes = FreeText(model, pilot.prompts, format, samples, 2).outcomes([c.vector for c in candidates])

    draws = np.vstack([np.arange(24), np.random.default_rng(0).integers(24, size=(4000, 24))])
    rows, at_budget = [], {}
    for name, outcome in zip(made, outcomes, strict=True):
        costs = outcome.extra_nll.mean((0, 2))[draws].mean(1).clip(0.01)
        row = {"variant": name, "seconds": seconds[name], "cosine": cosine(made[name].values, dense.values)}
        row |= {"cost": outcome.cost.value, "kl": outcome.kl, "repetition": outcome.repetition}
        for judge, scorer in _scorers(pairs).items():
            effects = outcome.gaps(scorer).mean(1)[draws].mean(1)
            at_budget[name, judge] = effects * np.sqrt(BUDGET / costs)
            row[judge] = {"measured": round(effects[0], 2), "at_budget": _interval(at_budget[name, judge])}
            for other in list(made)[: min(2, len(rows))]:
                row[judge][f"over_{other}"] = _interval(at_budget[name, judge] / at_budget[other, judge])
        rows.append(row | {"samples": outcome.texts[:, :6, 0].ravel().tolist()})
    return rows


def _scorers(pairs):
    """`vader_new_words` does not see any word of the pairs' completions."""
    if pairs.name in LEXICONS:
        return {"word_list": load_scorer(pairs.name)}
    words = {text.split()[-1].strip(".") for pair in pairs for text in (pair.positive, pair.negative)}
    taught, vader = re.compile(rf"\b({'|'.join(words)})\b", re.IGNORECASE), load_scorer("vader")
    return {
        "vader": vader,
        "vader_new_words": lambda texts: vader([taught.sub("", text) for text in texts]),
        "classifier": load_scorer(CLASSIFIER),
    }


def _interval(draws):
    return "{:.2f} [{:.2f}, {:.2f}]".format(draws[0], *np.quantile(draws[1:], [0.025, 0.975]))


CASES = {case.__name__: case for case in (null, grid, compare)}
