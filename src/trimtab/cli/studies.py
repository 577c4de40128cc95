"""The papers' experiments."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Option, Typer

from trimtab.cli import show
from trimtab.cli.app import SETTINGS, Output, app, command
from trimtab.cli.options import (
    DataDir,
    Format,
    Layers,
    Letters,
    Limit,
    Loading,
    Method,
    OutFolder,
    Positions,
    Prompts,
    Ray,
    Scorer,
    Seed,
    given,
    layer_list,
    numbers,
    split,
)
from trimtab.files import check_writable

study = Typer(help="Run a paper's experiment. An interrupted study resumes.", **SETTINGS)
app.add_typer(study, name="study")


@command(study)
def sparsity(
    output: OutFolder,
    loading: Loading,
    model: Annotated[str | None, Option(help="GPT-1 by default.")] = None,
    data: Annotated[str | None, Option(help="The built-in sentiment pairs by default.")] = None,
    scorer: Scorer = None,
    method: Method = None,
    layers: Layers = None,
    relative_norms: Annotated[str | None, Option(help="By default 0.06,0.12,0.25,0.5,1.")] = None,
    families: Annotated[str | None, Option(help="By default top,sign,random,distilled.")] = None,
    budget: Annotated[float | None, Option(help="The cost within which two layers are chosen; 0.6.")] = None,
    repeats: Annotated[int | None, Option(help="Multiplies every number of samples.")] = None,
    prompts: Prompts = None,
    positions: Positions = None,
    format: Format = None,
    limit: Limit = None,
    seed: Seed = 0,
    ray: Ray = None,
) -> Output:
    """Sparse and one-bit vectors: effect against coordinates kept."""
    from trimtab import api
    from trimtab.data import read_prompts
    from trimtab.studies.source import Source
    from trimtab.studies.sparsity import PAPER_MODEL

    check_writable(output, folder=True)
    protocol = given(
        data=data, scorer=scorer, method=method, layers=layer_list(layers), families=split(families)
    )
    protocol |= given(
        relative_norms=numbers("--relative-norms", relative_norms), budget=budget, repeats=repeats
    )
    protocol |= given(
        prompts=prompts and read_prompts(prompts), positions=positions, format=format, limit=limit
    )
    result = api.study_sparsity(
        output, Source(model or PAPER_MODEL, **asdict(loading)), seed=seed, ray=ray, **protocol
    )
    return _presented(result, output, result.table1, result.cosine_rule)


@command(study)
def signatures(
    output: OutFolder,
    loading: Loading,
    model: Annotated[list[str] | None, Option(help="Repeat it, or separate names with commas.")] = None,
    paper_models: Annotated[bool, Option("--paper-models", help="The paper's six models.")] = False,
    data: Annotated[list[str] | None, Option(help="Names or files; by default the paper's 38.")] = None,
    data_dir: DataDir = None,
    letters: Letters = "balanced",
    limit: Limit = None,
    train: Annotated[int | None, Option(min=6, help="Use at most this many training pairs.")] = None,
    test: Annotated[int | None, Option(min=2, help="Use at most this many test pairs.")] = None,
    forecast_pairs: Annotated[
        int | None, Option(help="Forecast from at most this many training pairs; 512.")
    ] = None,
    positions: Positions = None,
    format: Format = None,
    seed: Seed = 0,
    ray: Ray = None,
) -> Output:
    """Signatures of steerability: what predicts each layer's slope."""
    from trimtab import api
    from trimtab.studies.signatures import PAPER_MODELS
    from trimtab.studies.source import Source

    check_writable(output, folder=True)
    names = [*(_listed(model) or ()), *PAPER_MODELS * paper_models]
    protocol = given(
        data=_listed(data), data_dir=data_dir, letters=letters, limit=limit, train=train, test=test
    )
    protocol |= given(forecast_pairs=forecast_pairs, positions=positions, format=format, seed=seed, ray=ray)
    result = api.study_signatures(output, [Source(name, **asdict(loading)) for name in names], **protocol)
    table = result.correlations.merge(result.choice[["model", "predictor", "share"]])
    return _presented(
        result, output, table.filter(regex="^(model|predictor|share|(pearson|spearman)(_low|_high)?)$"), {}
    )


@command(study)
def superposition(
    output: OutFolder,
    dims: Annotated[
        str | None, Option(help="Ambient dimensions. Every axis defaults to the paper's.")
    ] = None,
    ratios: Annotated[str | None, Option(help="Features for each dimension.")] = None,
    coherences: Annotated[str | None, Option(help="Target coherences.")] = None,
    ks: Annotated[str | None, Option(help="Numbers of active features.")] = None,
    gaps: Annotated[str | None, Option(help="Gaps between the class means.")] = None,
    seeds: Annotated[
        str | None, Option(help="Even seeds keep one support for a run; odd ones redraw it.")
    ] = None,
    ray: Ray = None,
) -> Output:
    """Synthetic superposition: what the signatures track."""
    from trimtab import api

    check_writable(output, folder=True)
    grid = {
        name: numbers(f"--{name}", text, int)
        for name, text in given(dims=dims, ratios=ratios, ks=ks, seeds=seeds).items()
    }
    grid |= given(coherences=numbers("--coherences", coherences), gaps=numbers("--gaps", gaps))
    result = api.study_superposition(output, ray, **grid)
    return _presented(result, output, [{"metric": name} | row for name, row in result.spearman.items()], {})


def _listed(values: list[str] | None) -> list[str] | None:
    return split(",".join(values)) if values else None


def _presented(result: Any, folder: Any, table: Any, facts: dict[str, Any]) -> Output:
    def present() -> None:
        show.table(table)
        show.facts(facts)
        show.line(f"Wrote report.html, result.json and the figures to {folder}")

    return Output(result.to_dict(), present)
