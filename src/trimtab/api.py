"""The public functions that join several parts: compute, then present."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from trimtab.data import Prompt, as_plain, read_pairs, read_prompts
from trimtab.engine.edits import condition
from trimtab.engine.nucleus import Sampling
from trimtab.engine.sample import sample
from trimtab.errors import InputError
from trimtab.files import PathLike
from trimtab.findings import Findings
from trimtab.models.model import Model, load
from trimtab.models.text import choose_format, decode, encode_prompts
from trimtab.report.result import Result
from trimtab.studies import signatures, sparsity, superposition
from trimtab.studies.source import Source
from trimtab.tuning import compression
from trimtab.tuning import fit as fitting
from trimtab.tuning.traits import Trait, trait_pairs
from trimtab.vectors.vector import Vector


def fit(
    model: Model,
    pairs: Any = None,
    *,
    trait: str | None = None,
    opposite: str | None = None,
    limit: int | None = None,
    **options: Any,
) -> Result:
    """Find a layer and strength within a cost budget, and confirm them on held-out examples.

    `pairs` is anything that `read_pairs` takes; or give `trait` and `opposite`, and a chat model writes them.
    Options: `budget`, `method`, `k`, `sparsify`, `layers`, `scorer`, `prompts`, `positions`, `format`,
    `read` and `seed`. The result's `vector` is None when its `verdict` is "not steerable".
    """
    if options.get("prompts") is not None:
        options["prompts"] = read_prompts(options["prompts"])
    if (pairs is None) == (trait is None and opposite is None):
        raise InputError("give either pairs, or a trait and its opposite")
    contrast = Trait(trait or "", opposite or "") if pairs is None else None
    # Written answers end wherever they are cut off, so their last token says little.
    settings = fitting.Options(**({"read": "mean", **options, "format": "chat"} if contrast else options))
    settings.check(model)
    pairs = trait_pairs(model, contrast, settings.seed) if contrast else read_pairs(pairs)
    found = fitting.fit(model, pairs.limit(limit or len(pairs), settings.seed), settings, contrast)
    if contrast:
        found.rows["pairs"] = pd.DataFrame(pairs.records())
    return Result.of(found)


def compress(
    vector: Vector,
    k: int | None = None,
    *,
    keep: float | None = None,
    sparsify: str = compression.DEFAULT,
    model: Model | None = None,
    seed: int = 0,
) -> Vector:
    """The vector with `k` coordinates at each layer, or with enough to `keep` a share of its effect.

    "distilled" and `keep` run the model, by default the one that the vector names. Evidence is dropped.
    """
    compression.check_request(vector, k, keep)
    if model is None and compression.needs_model(sparsify, keep):
        model = load(compression.named_model(vector), revision=vector.model.revision)
    if k is not None:
        return compression.sparse_forms(vector, sparsify, model, seed)(k)
    assert model and keep is not None
    return compression.smallest_keeping(vector, keep, sparsify, model, seed)


def generate(
    model: Model,
    prompts: str | Sequence[Prompt],
    vector: Vector | Sequence[Vector],
    strength: float | Sequence[float] = 1.0,
    *,
    mode: str = "add",
    positions: str | None = None,
    format: str | None = None,
    **sampling: Any,
) -> pd.DataFrame:
    """One row a prompt: its unsteered and steered text, drawn with the same random numbers.

    `sampling` takes `tokens`, `temperature` (0 is greedy), `top_p` and `seed`; the rest is as in `steer`.
    """
    prompts = [prompts] if isinstance(prompts, str) else prompts
    vectors = [vector] if isinstance(vector, Vector) else vector
    if not prompts or not vectors:
        raise InputError("give at least one prompt and one vector")
    model.anatomy.check(*vectors)
    settings = Sampling(**sampling)
    tokens = encode_prompts(
        model, prompts, choose_format(model, format or vectors[0].format), settings.tokens
    )
    drawn = sample(model, tokens, [(), condition(vectors, strength, mode, positions)], settings).tokens[
        ..., 0
    ]
    unsteered, steered = ([decode(model, *both) for both in zip(row, tokens, strict=True)] for row in drawn)
    return pd.DataFrame({"prompt": map(as_plain, prompts), "unsteered": unsteered, "steered": steered})


def study_sparsity(folder: PathLike, model: str | Source = sparsity.PAPER_MODEL, **protocol: Any) -> Result:
    """The sparse paper's experiment, saved in `folder`. A second call resumes. See `Protocol` for options."""
    return _saved(sparsity.study(folder, Source.of(model), sparsity.Protocol(**protocol)), folder)


def study_signatures(folder: PathLike, models: Sequence[str | Source], **protocol: Any) -> Result:
    """The signatures paper's experiment, saved in `folder`. A second call resumes."""
    sources = [Source.of(model) for model in models]
    return _saved(signatures.study(folder, sources, signatures.Protocol(**protocol)), folder)


def study_superposition(folder: PathLike, ray: str | None = None, **grid: Any) -> Result:
    """The synthetic superposition experiment, saved in `folder`. `grid` overrides axes of the paper's."""
    found = superposition.superposition(folder, grid=superposition.Grid(**grid), ray=ray)
    tables = {name: getattr(found, name) for name in ("intervals", "within", "dictionaries")}
    summary = {key: value for key, value in found.summary().items() if key not in tables}
    return _saved(Findings("superposition", summary, tables, {"runs": found.runs}), folder)


def _saved(findings: Findings, folder: PathLike) -> Result:
    result = Result.of(findings)
    result.save(folder)
    return result
