"""Commands that run a model on examples."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from trimtab.cli import show
from trimtab.cli.app import Output, command
from trimtab.cli.options import (
    DataName,
    Layers,
    Loading,
    MaybeFolder,
    Method,
    ModelName,
    OutFile,
    OutFolder,
    Positions,
    Prompts,
    Read,
    Reading,
    Scorer,
    Sparsify,
    given,
    layer_list,
    numbers,
)
from trimtab.cli.vectors import describe
from trimtab.errors import InputError, choose
from trimtab.files import check_writable

if TYPE_CHECKING:
    from trimtab.data import Pairs
    from trimtab.models.model import Model
    from trimtab.vectors.vector import Vector


@command()
def fit(
    model: ModelName,
    output: OutFolder,
    reading: Reading,
    loading: Loading,
    data: Annotated[
        str | None, Argument(metavar="DATA", help="A file or a name; not needed with --trait.")
    ] = None,
    budget: Annotated[
        float | None, Option(help="Extra nats a token that steering may cost; 0.3 by default.")
    ] = None,
    method: Annotated[str | None, Option(help="mean (the default), pca, whitened, trained or best.")] = None,
    k: Annotated[int | None, Option(help="Fit a vector with this many coordinates.")] = None,
    sparsify: Sparsify = None,
    layers: Layers = None,
    scorer: Scorer = None,
    prompts: Prompts = None,
    trait: Annotated[str | None, Option(help="Have a chat model write the pairs for this trait.")] = None,
    opposite: Annotated[str | None, Option(help="The trait's opposite.")] = None,
    positions: Positions = None,
    read: Read = None,
    figures: Annotated[str, Option(help="Figure files: png or pdf.")] = "png",
) -> Output:
    """Find, confirm and save a steering vector."""
    check_writable(output, folder=True)
    if (data is None) == (trait is None) or (trait is None) != (opposite is None):
        raise InputError("give either DATA, or --trait with --opposite")
    pairs = None if data is None else reading.read(data)
    options = given(
        budget=budget, method=method, k=k, sparsify=sparsify, layers=layer_list(layers), scorer=scorer
    )
    options |= given(positions=positions, format=reading.format, read=read, seed=reading.seed)

    from trimtab import api
    from trimtab.data import read_prompts
    from trimtab.report.result import FIGURE_FORMATS
    from trimtab.tuning.fit import Options, check_pairs

    choose("figure format", figures, FIGURE_FORMATS)
    options |= given(prompts=prompts and read_prompts(prompts))
    settings = Options(**options)
    if pairs is not None:
        check_pairs(pairs, settings)
    result = api.fit(
        loading.load(model), pairs, trait=trait, opposite=opposite, limit=reading.limit, **options
    )
    result.save(output, figures)
    return Output(result.to_dict(), lambda: show.fitted(result, output), 0 if result.vector else 3)


@command()
def diagnose(
    model: ModelName,
    data: DataName,
    reading: Reading,
    loading: Loading,
    output: MaybeFolder = None,
    method: Method = None,
    positions: Positions = None,
    read: Read = None,
) -> Output:
    """Forecast whether a model will steer, and where."""
    _check_folder(output)
    pairs = reading.read(data)

    from trimtab.measure.diagnosis import diagnosis
    from trimtab.measure.verdict import check_enough
    from trimtab.report.result import Result

    check_enough(pairs)
    options = given(method=method, positions=positions, read=read, format=reading.format, seed=reading.seed)
    result = Result.of(diagnosis(loading.load(model), pairs, **options))
    if output:
        result.save(output)

    def present() -> None:
        show.table(result.layers, ["layer", "forecast", "snr", "alignment", "capacity", "intrinsic_dim"])
        show.verdict(result.summary)
        more = (
            "would make the vector steadier"
            if result.more_pairs_would_help
            else "would change the vector little"
        )
        show.line(
            f"Its SNR is {result.snr_z:.1f} standard deviations above shuffled labels; more pairs {more}."
        )

    return Output(result.to_dict(), present)


@command()
def extract(
    model: ModelName,
    data: DataName,
    output: OutFile,
    reading: Reading,
    loading: Loading,
    layers: Layers = None,
    method: Method = None,
    relative_norm: Annotated[float | None, Option(help="Scale to this share of the residual norm.")] = None,
    positions: Positions = None,
    read: Read = None,
) -> Output:
    """Save a vector from all the pairs, with no search."""
    check_writable(output, folder=False)
    pairs, chosen = reading.read(data), layer_list(layers)
    vector = _extracted(loading.load(model), pairs, reading, chosen, method, read, positions)
    if relative_norm is not None:
        vector = vector.at_relative_norm(relative_norm)
    vector.save(output)
    return describe(output)


@command()
def sweep(
    model: ModelName,
    data: DataName,
    reading: Reading,
    loading: Loading,
    output: MaybeFolder = None,
    layers: Layers = None,
    strengths: Annotated[str | None, Option(help="By default -1.5 to 1.5 in steps of 0.5.")] = None,
    method: Method = None,
    positions: Positions = None,
    read: Read = None,
) -> Output:
    """Measure every layer and strength on held-out pairs."""
    _check_folder(output)
    pairs, chosen, grid = reading.read(data), layer_list(layers), numbers("--strengths", strengths)
    train, test = pairs.split(seed=reading.seed)

    from trimtab.engine.score import check_propensity
    from trimtab.measure import slope
    from trimtab.report.result import Result

    check_propensity(pairs)
    loaded = loading.load(model)
    vectors = _extracted(loaded, train, reading, chosen, method, read, positions)
    table = slope.sweep(loaded, vectors, test, **given(strengths=grid))
    summary: dict[str, Any] = {
        "model": loaded.name,
        "data": pairs.name,
        "format": vectors.format,
        "positions": vectors.positions,
    }
    summary |= {"test_pairs": len(test), "layer": int(table.layer[table.slope.fillna(0).idxmax()])}
    result = Result("sweep", summary, {"layers": table})
    if output:
        result.save(output)

    def present() -> None:
        show.table(table, ["layer", "slope", "wrong_way"])
        show.line(
            f"Steepest on {len(test):,} held-out pairs: layer {result.layer}. `fit` confirms a setting."
        )

    return Output(result.to_dict(), present)


def _extracted(
    model: "Model",
    pairs: "Pairs",
    reading: Reading,
    layers: list[int] | None,
    method: str | None,
    read: str | None,
    positions: str | None,
) -> "Vector":
    from trimtab.engine.record import record
    from trimtab.vectors import extraction
    from trimtab.vectors.vector import POSITIONS, check_layers

    check_layers(layers or (), model.depth)
    choose("method", method or "mean", extraction.METHODS)
    choose("positions", positions or "response", POSITIONS)
    activations = record(model, pairs, **given(read=read, format=reading.format, seed=reading.seed))
    return replace(
        extraction.extract(activations, **given(method=method)).select(layers), **given(positions=positions)
    )


def _check_folder(output: Path | None) -> None:
    if output:
        check_writable(output, folder=True)
