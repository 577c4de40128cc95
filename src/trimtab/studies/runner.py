"""Run a study's cells, here or on Ray, saving each as it finishes so that a killed run resumes."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import TypeVar

import pandas as pd
from pyarrow import ArrowInvalid

from trimtab.files import PathLike, check_writable, staged_file
from trimtab.progress import track
from trimtab.studies.cluster import compute_on_ray
from trimtab.studies.keys import content_key

Cell = TypeVar("Cell")

log = logging.getLogger("trimtab")


def run_cells(
    compute: Callable[[Cell], pd.DataFrame],
    cells: Iterable[Cell],
    folder: PathLike,
    *,
    ray: str | None = None,
    label: str = "cells",
) -> pd.DataFrame:
    """The tables of `compute(cell)`, joined in cell order. Cells saved in `folder` are not computed again.

    `compute` is a top-level function. A cell is a frozen dataclass that holds everything its table depends
    on: its file is named by a hash of that content, the function's name and trimtab's version.
    `ray` is the address of a cluster to compute on.
    """
    store = Path(folder) / "cells"
    check_writable(store, folder=True)
    origin = (version("trimtab"), compute.__module__, compute.__qualname__)
    named = [(store / f"{content_key((origin, cell))}.parquet", cell) for cell in cells]
    tables = {path: table for path, _ in named if (table := _saved(path)) is not None}
    missing = {path: cell for path, cell in named if path not in tables}
    total, started = len(tables) + len(missing), time.monotonic()
    if tables:
        log.info("%s: %d of %d already saved", label, len(tables), total)
    if ray is None:
        finished = ((path, compute(cell)) for path, cell in missing.items())
    else:
        finished = compute_on_ray(compute, missing, ray)
    with closing(finished):
        for path, table in track(finished, label, len(missing)):
            with staged_file(path) as scratch:
                table.to_parquet(scratch, index=False)
            tables[path] = pd.read_parquet(path)  # a fresh run sees the same types as a resumed one
            log.info("%s: %d of %d saved after %.0f s", label, len(tables), total, time.monotonic() - started)
    return pd.concat([tables[path] for path, _ in named], ignore_index=True) if named else pd.DataFrame()


def _saved(path: Path) -> pd.DataFrame | None:
    """A finished cell's table. A damaged file, as after a power cut, counts as missing."""
    try:
        return pd.read_parquet(path)
    except (OSError, ArrowInvalid):
        return None
