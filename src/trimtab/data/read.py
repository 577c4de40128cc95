"""The ways in: pairs or prompts from a file, a name or a Python object."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trimtab.data.builtin import BUILT_IN, built_in_pairs
from trimtab.data.choices import Letters
from trimtab.data.formats.source import Source
from trimtab.data.layouts import Reading, build_pairs
from trimtab.data.pairs import Pairs
from trimtab.data.tables import as_rows, file_items, object_items
from trimtab.files import PathLike


def read_pairs(
    source: Any,
    *,
    columns: Mapping[str, str] | None = None,
    positive_label: str | None = None,
    encoding: str | None = None,
    data_dir: PathLike | None = None,
    letters: Letters = "balanced",
    seed: int = 0,
) -> Pairs:
    """Read pairs."""
    reading = Reading(columns or {}, positive_label, letters, seed)
    if isinstance(source, Pairs):
        return source
    if isinstance(source, str) and source in BUILT_IN:
        return built_in_pairs(source)
    if isinstance(source, str | os.PathLike):
        file = Source(Path(source), encoding, reading.layout)
        name, items = file.name, file_items(file)
    else:
        name, items = "pairs", object_items("pairs", source)
    return Pairs(build_pairs(name, as_rows(name, items), reading), name)
