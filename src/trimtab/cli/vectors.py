"""Commands that take a vector."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from trimtab.cli import show
from trimtab.cli.app import Output, command
from trimtab.cli.options import (
    Format,
    Loading,
    ModelName,
    OutFile,
    Positions,
    Seed,
    Sparsify,
    VectorPath,
    given,
)
from trimtab.errors import InputError
from trimtab.files import check_writable

LISTED = 64  # a vector with no more coordinates than this is shown whole


@command()
def generate(
    model: ModelName,
    prompts: Annotated[list[str], Argument(metavar="PROMPT...")],
    vector: Annotated[
        list[str], Option(metavar="FILE[:STRENGTH]", help="Repeat it to apply several at once.")
    ],
    loading: Loading,
    mode: Annotated[
        str | None, Option(help="add (the default), or remove or cap the component along it.")
    ] = None,
    tokens: Annotated[int, Option("--tokens", "--max-new-tokens", help="How many to generate.")] = 48,
    temperature: Annotated[float | None, Option(help="0.8 by default; 0 is greedy.")] = None,
    top_p: Annotated[float | None, Option(help="0.9 by default.")] = None,
    positions: Positions = None,
    format: Format = None,
    seed: Seed = 0,
) -> Output:
    """Show steered text beside the unsteered."""
    from trimtab import api
    from trimtab.vectors.vector import Vector

    paths, strengths = zip(*map(_with_strength, vector), strict=True)
    vectors = list(map(Vector.load, paths))
    options = given(mode=mode, positions=positions, format=format, temperature=temperature, top_p=top_p)
    samples = api.generate(
        loading.load(model), prompts, vectors, strengths, tokens=tokens, seed=seed, **options
    )
    return Output({"samples": samples}, lambda: show.table(samples, lines=True))


def _with_strength(text: str) -> tuple[str, float]:
    path, _, strength = text.rpartition(":")
    if Path(text).exists() or not Path(path or text).exists():
        return text, 1.0
    try:
        return path, float(strength)
    except ValueError:
        raise InputError(f'the strength after {path} must be a number, not "{strength}"') from None


@command()
def inspect(vector: VectorPath) -> Output:
    """Show what a vector is, and its evidence."""
    return describe(vector)


def describe(path: Path, **more: Any) -> Output:
    from trimtab.vectors import file
    from trimtab.vectors.sparsify import strongest

    vector = file.read(path)
    rows: list[dict[str, Any]] = []
    payload = 0
    for layer, values in vector.directions.items():
        parts, k = file.pack(values), int(values.count_nonzero())
        payload += sum(part.nbytes for part in parts.values())
        row = {
            "layer": layer,
            "norm": float(values.norm()),
            "relative_norm": vector.relative_norms.get(layer),
        }
        row |= {"k": k, "one_bit": "signs" in parts}
        signed = (
            [f"{'+' if values[n] > 0 else '-'}{n}" for n in strongest(values, k).tolist()]
            if k <= LISTED
            else []
        )
        rows.append(row | ({"signs": " ".join(signed)} if signed else {}))
    sizes = {"bytes": file.locate(path).stat().st_size, "payload_bytes": payload}
    document = (
        file.describe(vector)
        | {"directions": rows}
        | (rows[0] if len(rows) == 1 else {"k": max(row["k"] for row in rows)})
        | sizes
        | more
    )

    def present() -> None:
        size = f"{sizes['bytes']:,} bytes, of which {payload:,} are the vector itself"
        about = {key: document[key] for key in ("method", "positions", "format")}
        show.facts({"file": str(path), "model": vector.model.name, **about, "size": size, **more})
        show.table(rows)
        if len(rows) > 1:
            show.line("Steering with this file applies every one of these layers at once.")
        show.line(
            "Evidence:" if vector.evidence else "No evidence: this setting has not been confirmed by `fit`."
        )
        show.facts({key: value for key, value in vector.evidence.items() if not isinstance(value, dict)})

    return Output(document, present)


@command()
def compress(
    vector: VectorPath,
    output: OutFile,
    loading: Loading,
    k: Annotated[int | None, Option(help="How many coordinates to keep at each layer.")] = None,
    keep: Annotated[float | None, Option(help="Or the share of the effect to keep, as in 0.8.")] = None,
    sparsify: Sparsify = None,
    model: Annotated[str | None, Option(help="By default, the one that the vector names.")] = None,
    positions: Positions = None,
    seed: Seed = 0,
) -> Output:
    """Keep a few coordinates of a vector."""
    import torch

    from trimtab import api
    from trimtab.tuning import compression
    from trimtab.vectors import file
    from trimtab.vectors.sparsify import cosine

    check_writable(output, folder=False)
    dense = replace(file.read(vector), **given(positions=positions))
    if output.exists() and output.samefile(file.locate(vector)):
        raise InputError(f"{output} is the dense vector itself, which would be lost: write to another file")
    compression.check_request(dense, k, keep)
    loaded = None
    if compression.needs_model(sparsify or compression.DEFAULT, keep):
        loading = loading if model else replace(loading, revision=loading.revision or dense.model.revision)
        loaded = loading.load(model or compression.named_model(dense))
    sparse = api.compress(dense, k, keep=keep, model=loaded, seed=seed, **given(sparsify=sparsify))
    sparse.save(output)
    return describe(output, cosine=cosine(*(torch.cat(list(v.directions.values())) for v in (sparse, dense))))


@command()
def export(
    vector: VectorPath,
    output: OutFile,
    strength: Annotated[float, Option(help="Folded into the file; 1 is the recommended setting.")] = 1.0,
) -> Output:
    """Write a GGUF control vector for llama.cpp."""
    from trimtab.vectors import file, gguf

    if output.suffix.lower() != ".gguf":
        raise InputError(f"{output}: the name of a control vector must end in .gguf")
    run = gguf.export(file.read(vector), output, strength)
    return Output({"file": output, "command": run}, lambda: show.line(f"Wrote {output}. Run it with:\n{run}"))
