"""The sparsity study: how few coordinates, and how few bits, does a steering vector need?"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from trimtab.data import Pairs, Prompt, as_plain, neutral_prompts, read_pairs
from trimtab.engine.edits import condition
from trimtab.engine.record import record
from trimtab.engine.sample import sample
from trimtab.errors import InputError, choose
from trimtab.files import PathLike
from trimtab.findings import Findings
from trimtab.measure.cost import FreeText, repeated_share
from trimtab.measure.scorers import Scorer, ScorerSpec, load_scorer, scorer_name
from trimtab.studies import coordinates, retention
from trimtab.studies.runner import run_cells
from trimtab.studies.source import Source
from trimtab.tuning import compression
from trimtab.vectors import file
from trimtab.vectors.extraction import METHODS, extract
from trimtab.vectors.sparsify import cosine

PAPER_MODEL = "openai-community/openai-gpt"
SUPPORTS = 3  # for each k of the random family
DISTILLED_COUNTS = (3, 12, 48)


@dataclass(frozen=True)
class Protocol:
    """The paper's protocol. `repeats` multiplies every number of samples."""

    data: Any = "sentiment"
    limit: int = 200
    scorer: ScorerSpec = "vader"
    method: str = "mean"
    layers: Sequence[int] | None = None
    relative_norms: Sequence[float] = (0.06, 0.12, 0.25, 0.5, 1.0)
    families: Sequence[str] = ("top", "sign", "random", "distilled")
    budget: float = 0.6
    repeats: int = 1
    prompts: Sequence[Prompt] | None = None
    positions: str = "all"
    format: str | None = None
    seed: int = 0
    ray: str | None = None

    def __post_init__(self) -> None:
        choose("method", self.method, METHODS)
        for family in self.families:
            choose("sparse family", family, compression.FAMILIES)
        if self.repeats < 1 or not self.families or not min(self.relative_norms, default=0) > 0:
            raise InputError("the study needs at least one repeat, one family and positive relative norms")


@dataclass(frozen=True)
class Cell:
    """Samples in both directions for some forms of one layer's vector; with no forms, unsteered ones."""

    source: Source
    document: dict[str, Any]
    values: np.ndarray
    forms: tuple[tuple[float, str, int, int], ...]  # relative norm, family, k, support
    prompts: tuple[Prompt, ...]
    repeats: int
    seed: int


def generations(cell: Cell) -> pd.DataFrame:
    model, (layer,) = cell.source.load(), cell.document["layers"]
    dense = file.restore(cell.document, {layer: torch.from_numpy(cell.values.copy())})
    labels, conditions, makers = [], [], {}
    for norm, family, k, support in cell.forms:
        vector = dense.at_relative_norm(norm)
        if family != "dense":
            if (norm, family, support) not in makers:
                makers[norm, family, support] = compression.sparse_forms(
                    vector, family, model, SUPPORTS * cell.seed + support
                )
            vector = makers[norm, family, support](k)
        setting = dict(zip(retention.SETTING, (layer, norm, family, k, support), strict=True))
        labels += [
            setting | {"cosine": cosine(vector.values, dense.values), "sign": sign} for sign in (1, -1)
        ]
        conditions += [condition(vector, sign) for sign in (1, -1)]
    text = FreeText(model, cell.prompts, cell.document["format"], cell.repeats * len(cell.prompts), cell.seed)
    drawn = sample(model, text.tokens, conditions or [()], text.sampling, cell.repeats, measure=True)
    return pd.DataFrame(
        (labels[at[0]] if labels else {"family": "unsteered", "sign": 0})
        | {"prompt": as_plain(cell.prompts[at[1]]), "repeat": at[2], "text": words, "nll": drawn.nll[at]}
        | {"repetition": repeated_share(drawn.tokens.item(at))}
        for at, words in np.ndenumerate(text.texts(drawn))
    )


def study(folder: PathLike, source: Source, protocol: Protocol) -> Findings:
    scorer, pairs = load_scorer(protocol.scorer), _pairs(protocol)
    model = source.load()
    activations = record(model, pairs, format=protocol.format, seed=protocol.seed)
    vectors = replace(extract(activations, protocol.method), positions=protocol.positions)
    prompts = tuple(dict.fromkeys(protocol.prompts or neutral_prompts(activations.format)))
    layers = protocol.layers or sorted({round(n * (model.depth - 1) / 11) for n in range(1, 12, 2)})
    counts = sorted({1, *(max(1, round(model.width / 2**n)) for n in range(9))}, reverse=True)

    def run(label: str, plan: list[tuple[int, list[Any], int]]) -> pd.DataFrame:
        cells = [
            Cell(
                source,
                file.describe(v := vectors[n]),
                v.values.numpy(),
                tuple(forms),
                prompts,
                repeats * protocol.repeats,
                protocol.seed,
            )
            for n, forms, repeats in plan
        ]
        return _scored(run_cells(generations, cells, folder, ray=protocol.ray, label=label), scorer)

    vectors.select(layers)  # refuses a layer out of range before any sampling
    unsteered = run("unsteered", [(0, [], 2)])
    dense_forms = [(norm, "dense", model.width, 0) for norm in protocol.relative_norms]
    first = run("layer x strength", [(layer, dense_forms, 1) for layer in layers])
    grid = retention.effects(first, unsteered)
    chosen = retention.best_settings(grid, model.depth, protocol.budget)
    plan = []
    for (layer, norm), repeats in zip(chosen, (2, 1), strict=False):
        for family in dict.fromkeys(
            ["top", *protocol.families]
        ):  # top with every coordinate is the dense vector
            ks = {"random": counts[1:], "distilled": [k for k in DISTILLED_COUNTS if k < model.width]}.get(
                family, counts
            )
            supports = range(SUPPORTS if family == "random" else 1)
            plan.append(
                (
                    layer,
                    [(norm, family, k, s) for k in ks for s in supports],
                    1 if family == "random" else repeats,
                )
            )
    second = run("sparsity", plan)
    variants = retention.retained(retention.effects(second, unsteered), model.width)

    contrast = coordinates.contrast(activations)
    if (bare := _without_period(pairs)) != pairs:
        without = coordinates.contrast(record(model, bare, format=protocol.format, seed=protocol.seed))
        contrast = contrast.merge(without, on="layer", suffixes=("", "_without_period"))
    every = pd.concat(
        [first.assign(stage="grid"), second.assign(stage="sparsity"), unsteered.assign(stage="baseline")]
    )
    summary = {
        "model": model.name,
        "data": pairs.name,
        "pairs": len(pairs),
        "scorer": scorer_name(protocol.scorer),
        "method": protocol.method,
        "budget": protocol.budget,
        "generation_count": len(every),
        "unsteered": {"score": unsteered.score.mean(), "nll": unsteered.nll.mean()},
        "chosen": [{"layer": layer, "relative_norm": norm} for layer, norm in chosen],
        "cosine_rule": retention.cosine_rule(variants, model.width),
    }
    tables = {
        "table1": retention.table1(variants),
        "grid": grid.drop(columns=["family", "k", "support", "cosine"]),
        "contrast": contrast,
        "channels": coordinates.channels(vectors, activations),
        "variants": variants,
        "energy": coordinates.energy(vectors, counts),
        "overlap": coordinates.overlap(vectors),
    }
    whole = dict.fromkeys(["layer", "k", "support"], "Int64")
    return Findings("sparsity", summary, tables, {"generations": every.astype(whole)}, vectors)


def _pairs(protocol: Protocol) -> Pairs:
    pairs = read_pairs(protocol.data)
    if pairs.kind == "unpaired":
        raise InputError(f"the sparsity study needs pairs, and the examples in {pairs.name} are unpaired")
    # The built-in set starts with the paper's design: every context with ten adjective pairs.
    return (
        pairs[: protocol.limit] if pairs.name == "sentiment" else pairs.limit(protocol.limit, protocol.seed)
    )


def _without_period(pairs: Pairs) -> Pairs:
    def cut(text: str) -> str:
        return text.removesuffix(".") or text

    return replace(
        pairs, rows=tuple(replace(p, positive=cut(p.positive), negative=cut(p.negative)) for p in pairs)
    )


def _scored(table: pd.DataFrame, scorer: Scorer) -> pd.DataFrame:
    return table.assign(score=scorer(table.text.tolist()))
