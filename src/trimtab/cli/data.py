"""Commands about examples."""

from typing import Annotated, Any

from typer import Option

from trimtab.cli import show
from trimtab.cli.app import Output, command
from trimtab.cli.options import DataName, Loading, Reading

SHOWN = 8


@command()
def pairs(
    data: DataName,
    reading: Reading,
    loading: Loading,
    model: Annotated[
        str | None, Option(help="Also show the tokens that this model reads and steers.")
    ] = None,
) -> Output:
    """Show the pairs as they are read."""
    from trimtab.data import review

    found = reading.read(data)
    rows, notes = found.records(), review(found)
    document: dict[str, Any] = {
        "count": len(found),
        "units": len(set(found.units)),
        "kind": found.kind,
        "notes": notes,
    }
    if model:
        from trimtab.models.text import format_for, token_view

        loaded = loading.load(model)
        document["format"] = format = format_for(loaded, found, reading.format)
        rows = [row | view for row, view in zip(rows, token_view(loaded, found, format), strict=True)]

    def present() -> None:
        show.table(rows[:SHOWN], lines=True)
        show.line(f"{len(found):,} pairs in {document['units']:,} independent units")
        for note in notes:
            show.line(f"Note: {note}")

    return Output(document | {"pairs": rows}, present)


@command()
def datasets() -> Output:
    """List the data sets that have names."""
    from trimtab.data import BUILT_IN, DATASETS

    rows: list[dict[str, Any]] = [
        {"name": name, "family": "built in", "licence": "MIT", "credit": "model-written"} for name in BUILT_IN
    ]
    public = [
        {key: getattr(each, key) for key in ("name", "family", "licence", "credit", "url")}
        for each in DATASETS.values()
    ]
    return Output(
        {"datasets": public, "built_in": rows},
        lambda: show.table(rows + public, ["name", "licence", "credit"]),
    )
