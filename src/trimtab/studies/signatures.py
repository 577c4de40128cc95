"""The signatures study: does the geometry of activations predict the slope of steering?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from trimtab import geometry
from trimtab.data import DATASETS, Pairs, read_pairs
from trimtab.data.choices import Letters
from trimtab.engine.record import record
from trimtab.engine.score import Scores, propensity_terms
from trimtab.errors import InputError
from trimtab.files import PathLike
from trimtab.findings import Findings
from trimtab.measure.slope import sweep
from trimtab.models.model import Model
from trimtab.studies.correlations import analyse
from trimtab.studies.runner import run_cells
from trimtab.studies.source import Source
from trimtab.vectors.activations import Activations
from trimtab.vectors.extraction import extract

PAPER_MODELS = (
    *("Qwen/Qwen3-4B", "Qwen/Qwen3-14B", "google/gemma-3-4b-it", "google/gemma-3-12b-it"),
    *("meta-llama/Llama-3.2-3B-Instruct", "meta-llama/Llama-3.1-8B-Instruct"),
)
RECORDED = ("letters", "limit", "train", "test", "forecast_pairs", "format", "positions", "seed")


@dataclass(frozen=True)
class Protocol:
    """`data` holds names or files. `train` and `test` cap the pairs used from each half, and
    `forecast_pairs` the training pairs whose gradients are taken.
    """

    data: Sequence[str] = tuple(DATASETS)
    data_dir: PathLike | None = None
    letters: Letters = "balanced"
    limit: int | None = None
    train: int | None = None
    test: int | None = None
    format: str | None = None
    positions: str = "response"
    seed: int = 0
    ray: str | None = None
    forecast_pairs: int = 512


@dataclass(frozen=True)
class Cell:
    source: Source
    dataset: str
    train: Pairs
    test: Pairs
    format: str | None
    positions: str
    seed: int
    forecast_pairs: int


def study(folder: PathLike, sources: Sequence[Source], protocol: Protocol) -> Findings:
    if not sources:
        raise InputError("name at least one model with --model, or pass --paper-models")
    if protocol.forecast_pairs < 2:
        raise InputError(f"forecast_pairs must be at least 2, not {protocol.forecast_pairs}")
    halves = {name: _halves(name, protocol) for name in protocol.data}
    shared = protocol.format, protocol.positions, protocol.seed
    cells = [
        Cell(source, name, train, test, *shared, min(protocol.forecast_pairs, len(train)))
        for source in dict.fromkeys(sources)
        for name, (train, test) in halves.items()
    ]
    table = run_cells(measure, cells, folder, ray=protocol.ray, label="data sets")
    summary = {
        "models": [source.name for source in sources],
        "data": list(halves),
        **{name: getattr(protocol, name) for name in RECORDED},
    }
    return Findings("signatures", summary, analyse(table, protocol.seed), {"cells": table})


def _halves(name: str, protocol: Protocol) -> tuple[Pairs, Pairs]:
    seed = protocol.seed
    pairs = read_pairs(name, data_dir=protocol.data_dir, letters=protocol.letters, seed=seed)
    train, test = pairs.limit(protocol.limit or len(pairs), seed).split(seed=seed)
    if len(set(train.units)) < 3:
        raise InputError(f"{name} has too few pairs for this study: it needs at least 6 independent ones")
    return train.limit(protocol.train or len(train), seed), test.limit(protocol.test or len(test), seed)


def measure(cell: Cell) -> pd.DataFrame:
    """One row a layer: every predictor from the training half, and the slope on the test half."""
    model = cell.source.load()
    activations = record(model, cell.train, format=cell.format, seed=cell.seed)
    metrics = geometry.signatures(activations.positive, activations.negative, seed=cell.seed)
    slopes = sweep(model, extract(activations), cell.test, positions=cell.positions)
    return slopes[["layer", "slope", "slope_low", "slope_high", "wrong_way"]].assign(
        model=cell.source.name,
        dataset=cell.dataset,
        family=DATASETS[cell.dataset].family if cell.dataset in DATASETS else "other",
        forecast=cross_fitted_forecast(model, activations, cell),
        train_questions=len(set(cell.train.units)),
        test_questions=len(set(cell.test.units)),
        **{name: values.numpy() for name, values in metrics.items()},
    )


def cross_fitted_forecast(model: Model, activations: Activations, cell: Cell) -> np.ndarray:
    """The training pairs' slopes at strength 0, each along the vector made without its own unit."""
    unit_of = dict(zip(cell.train, cell.train.units, strict=True))
    probed = cell.train.limit(cell.forecast_pairs, cell.seed)
    others = torch.tensor(
        [[unit != unit_of[pair] for unit in activations.units[0]] for pair in probed]
    ).float()
    directions = others / others.sum(1, keepdim=True) @ (activations.positive - activations.negative)
    terms = propensity_terms(model, probed, activations.format)
    slopes = Scores(model, terms, cell.positions, apart=True, keep=False).slopes(
        range(model.depth), directions
    )
    return slopes.diagonal(dim1=1, dim2=2).mean(1).numpy()
