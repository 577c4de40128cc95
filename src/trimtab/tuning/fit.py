"""The main job: extract on half of the pairs, search on a quarter, confirm on the last quarter."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from trimtab.data import Pairs, Prompt, as_plain, fitting_prompts, neutral_prompts
from trimtab.engine.record import READS, record
from trimtab.engine.score import Scores, check_propensity, has_propensity
from trimtab.errors import InputError, choose
from trimtab.findings import Findings
from trimtab.measure.cost import REPORTED_SAMPLES, FreeText, Outcome, over_prompts
from trimtab.measure.diagnosis import diagnose
from trimtab.measure.gauges import Gauge, PropensityGauge, TextGauge
from trimtab.measure.probe import Probe, scale_to
from trimtab.measure.scorers import ScorerSpec, load_scorer, scorer_name
from trimtab.measure.verdict import NOT_STEERABLE, check_enough
from trimtab.models.model import Model
from trimtab.models.text import encode_pairs, format_for
from trimtab.stats import mean_interval
from trimtab.tuning import compression
from trimtab.tuning.confirm import CONTROLS, Confirmation, confirm
from trimtab.tuning.search import Candidate, first_guess, search, settle, shortlist
from trimtab.tuning.train import train
from trimtab.tuning.traits import Trait, prompting_baseline
from trimtab.vectors import extraction
from trimtab.vectors.sparsify import check_k, sparsify
from trimtab.vectors.vector import POSITIONS, Vector, check_layers

log = logging.getLogger("trimtab")

METHODS = dict.fromkeys([*extraction.METHODS, "trained", "best"])
SEARCH_PAIRS = 128  # a choice needs less precision than a reported figure
EXPORT_PAIRS = 64  # steering every position reruns whole prompts, once for each control
TRAINED_LAYERS = 2
PROBES = 4


@dataclass(frozen=True)
class Options:
    """How to fit. `budget` is in extra nats per token; `k` asks for a vector of that many coordinates."""

    budget: float = 0.3
    method: str = "mean"
    k: int | None = None
    sparsify: str = compression.DEFAULT
    layers: Sequence[int] | None = None
    scorer: ScorerSpec | None = None
    prompts: Sequence[Prompt] | None = None
    positions: str = "response"
    format: str | None = None
    read: str = "last"
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0 < self.budget < math.inf:
            raise InputError(f"the budget must be a positive number of nats, not {self.budget}")
        choose("method", self.method, METHODS)
        choose("sparse family", self.sparsify, compression.FAMILIES)
        choose("positions", self.positions, POSITIONS)
        choose("read", self.read, READS)

    def check(self, model: Model) -> None:
        check_layers(self.layers or (), model.depth)
        if self.k is not None:
            check_k(self.k, model.width)


def check_pairs(pairs: Pairs, options: Options) -> None:
    """What can be refused before a model is loaded."""
    check_enough(pairs)
    if options.scorer is None or options.method == "trained":
        check_propensity(pairs)


def fit(model: Model, pairs: Pairs, options: Options, trait: Trait | None = None) -> Findings:
    check_pairs(pairs, options)
    options.check(model)
    return _Fit(model, pairs, options).run(trait)


class _Fit:
    def __init__(self, model: Model, pairs: Pairs, options: Options) -> None:
        self.model, self.pairs, self.options = model, pairs, options
        self.format = format_for(model, pairs, options.format)
        encode_pairs(model, pairs, self.format)  # a bad row is refused before any work
        self.scorer = None if options.scorer is None else load_scorer(options.scorer)
        self.paired = has_propensity(pairs)
        if self.paired:
            self.train, search_pairs, self.held_out = pairs.split(0.5, 0.25, 0.25, seed=options.seed)
            self.search_pairs = search_pairs.limit(SEARCH_PAIRS, options.seed)
        else:  # sampled text is the judge, so every example can go into the vector
            self.train = self.search_pairs = self.held_out = pairs
        own = list(dict.fromkeys(options.prompts or ()))
        halves = (own[::2], own[1::2]) if len(own) >= 16 else (own, own)
        searched, reported = (
            halves[0] or fitting_prompts(self.format),
            halves[1] or neutral_prompts(self.format),
        )
        self.search_text = FreeText(
            model, searched[:REPORTED_SAMPLES], self.format, seed=2 * options.seed + 1
        )
        self.report_text = FreeText(model, reported[:REPORTED_SAMPLES], self.format, seed=2 * options.seed)

    def gauge(self, pairs: Pairs, text: FreeText, positions: str) -> Gauge:
        if self.paired:
            return PropensityGauge(self.model, pairs, self.format, positions)
        assert self.scorer
        return TextGauge(text, self.scorer)

    def run(self, trait: Trait | None) -> Findings:
        model, options = self.model, self.options
        log.info("Recording %d pairs", len(self.train))
        self.activations = record(model, self.train, read=options.read, format=self.format, seed=options.seed)
        layers = diagnose(self.activations, options.seed)
        self.probes = Probe.over(self.search_text, options.positions)[:PROBES]
        gauge = self.gauge(self.search_pairs, self.search_text, options.positions)

        log.info("Searching layers and strengths")
        candidates, forecasts = self.candidates(gauge)
        best, trials = search(candidates, gauge, self.search_text, options.budget)
        dense = best.vector
        if options.k is not None:
            log.info("Reducing the vector to %d coordinates", options.k)
            sparse = compression.sparse_forms(dense, options.sparsify, model, options.seed)(options.k)
            best, more = search(
                [first_guess(sparse, self.probes[0], options.budget)], gauge, self.search_text, options.budget
            )
            trials += more

        log.info("Confirming layer %d on held-out examples", dense.layer)
        vector, outcome = settle(best.vector, self.report_text, options.budget)
        gauge = self.gauge(self.held_out, self.report_text, options.positions)
        controls = extraction.flipped_controls(self.activations, vector.layer, CONTROLS, options.seed)
        controls = torch.nn.functional.normalize(controls, dim=1) * vector.values.norm()
        confirmed = confirm(vector, outcome, options.budget, gauge, self.probes[0], controls)
        summary = self.summary(vector, outcome, confirmed)
        tables = {"layers": layers if forecasts is None else layers.merge(forecasts, how="left")}
        tables |= {"trials": pd.DataFrame(trials), "samples": self.samples(outcome)}
        rows = {"examples": gauge.examples().assign(gain=confirmed.gains)}
        if trait:
            assert isinstance(gauge, PropensityGauge)
            summary["prompting"] = prompting_baseline(trait, gauge, self.report_text, self.scorer)
        if summary["verdict"] == NOT_STEERABLE:
            return Findings("fit", summary, tables, rows)

        if self.paired:
            tables["sparsity"] = _by_coordinates(vector if options.k is None else dense, gauge)
        if options.positions == "response":
            strength, found = self.for_all_positions(vector, confirmed)
            summary["all_positions"] = {"strength": strength} | _evidence(found.summary)
        return Findings("fit", summary, tables, rows, replace(vector, evidence=_evidence(summary)))

    def candidates(self, gauge: Gauge) -> tuple[list[Candidate], pd.DataFrame | None]:
        """The directions worth a search, and each layer's forecast."""
        options, probe = self.options, self.probes[0]
        names = {"best": list(extraction.METHODS), "trained": ["mean"]}.get(options.method, [options.method])
        if options.method == "best" and not self.activations.paired:
            names.remove("pca")
        # llama.cpp cannot steer layer 0, so it is searched only on request.
        layers = sorted(set(options.layers or range(min(1, self.model.depth - 1), self.model.depth)))
        extracted = [
            replace(extraction.extract(self.activations, name), positions=options.positions) for name in names
        ]
        vectors = [every[layer] for layer in layers for every in extracted]
        usable = [n for n, vector in enumerate(vectors) if vector.relative_norms[vector.layer] > 1e-7]
        if not usable:
            raise InputError(
                f"the two sides of {self.pairs.name} have the same mean activation: nothing to extract"
            )
        if not isinstance(gauge, PropensityGauge):
            return [
                first_guess(v, probe, options.budget)
                for v in shortlist([vectors[n] for n in usable], None, probe)
            ], None

        scores = Scores(self.model, gauge.scores.terms, options.positions, apart=True, keep=False)
        directions = torch.stack([vector.values for vector in vectors]).view(len(layers), len(names), -1)
        slopes = scores.slopes(layers, directions).double().numpy()  # [layer, pair, method]
        forecasts = pd.DataFrame(
            {"layer": layer, **mean_interval(slope[:, 0], gauge.units).named("forecast")}
            for layer, slope in zip(layers, slopes, strict=True)
        )
        chosen = shortlist([vectors[n] for n in usable], slopes.mean(1).ravel()[usable].tolist(), probe)
        found = [first_guess(vector, probe, options.budget) for vector in chosen]
        if options.method in ("trained", "best"):
            ranked = np.argsort(-gauge.gains([candidate.vector for candidate in found]).mean(1))
            starts = list({found[n].vector.layer: None for n in ranked})[:TRAINED_LAYERS]
            lessons = self.train.limit(2 * SEARCH_PAIRS, options.seed)
            trained = [
                train(extracted[0][n], lessons, gauge, self.probes, options.budget, options.seed)
                for n in starts
            ]
            found = found * (options.method == "best") + [
                first_guess(v, probe, options.budget) for v in trained
            ]
        return found, forecasts

    def for_all_positions(self, vector: Vector, confirmed: Confirmation) -> tuple[float, Confirmation]:
        """The strength that meets the budget when the prompt is steered too, and its own confirmation."""
        if vector.layer == self.model.depth - 1:  # no layer follows that could read the prompt
            return 1.0, confirmed
        log.info("Calibrating the strength for tools that steer every position")
        budget, probe = self.options.budget, Probe.over(self.search_text, "all")[0]
        everywhere = replace(vector, positions="all")
        guess = scale_to(probe.kl, everywhere, max(self.probes[0].kl(vector), 1e-8))
        everywhere, outcome = settle(everywhere * guess, self.report_text, budget)
        strength = float(everywhere.values.norm() / vector.values.norm())
        gauge = self.gauge(self.held_out.limit(EXPORT_PAIRS, self.options.seed), self.report_text, "all")
        rivals = torch.stack([control.values for control in confirmed.controls]) * strength
        return strength, confirm(everywhere, outcome, budget, gauge, probe, rivals)

    def summary(self, vector: Vector, outcome: Outcome, confirmed: Confirmation) -> dict[str, Any]:
        options = self.options
        summary = {
            "model": self.model.name,
            "data": self.pairs.name,
            "pairs": len(self.pairs),
            "method": vector.method,
            "k": options.k,
            "layer": vector.layer,
            "positions": options.positions,
            "format": self.format,
            "budget": options.budget,
            "seed": options.seed,
        }
        if self.scorer and options.scorer:
            summary["scorer"] = scorer_name(options.scorer)
            summary |= over_prompts(outcome.gaps(self.scorer)).named("text_effect")
        return confirmed.summary | summary

    def samples(self, outcome: Outcome) -> pd.DataFrame:
        text = self.report_text
        return pd.DataFrame(
            {
                "prompt": list(map(as_plain, text.prompts)),
                "negative": outcome.texts[1, :, 0],
                "unsteered": text.texts(text.unsteered)[0, :, 0],
                "positive": outcome.texts[0, :, 0],
            }
        )


def _evidence(summary: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in summary.items() if key not in ("model", "reason", "controls")}


def _by_coordinates(dense: Vector, gauge: Gauge) -> pd.DataFrame:
    """The effect of keeping only the signs of the largest coordinates, at the same length."""
    counts = [k for k in (3, 12, 48, 192) if k < dense.model.width]
    forms = [dense.with_directions({dense.layer: sparsify(dense.values, k, "sign")}) for k in counts]
    return pd.DataFrame(
        {"k": k, **mean_interval(gains, gauge.units).named("effect")}
        for k, gains in zip([*counts, dense.model.width], gauge.gains([*forms, dense]), strict=True)
    )
