"""What CSV and xlsx share: cells under a header, which need not be the first row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, zip_longest
from typing import Any, TypeVar

from trimtab.data import limits
from trimtab.data.formats.source import Source
from trimtab.data.rows import Row, column_name, is_blank
from trimtab.errors import InputError

HEADER_ROWS = 50  # how far down a header is looked for

K = TypeVar("K")


def find_header(source: Source, tops: Mapping[K, Sequence[Sequence[Any]]]) -> tuple[K, int]:
    """Of the first rows of several grids, the grid and the row that are the header.

    Where no row is known as one, the widest is taken, so that the error lists the file's own columns.
    """
    names = {
        (key, place): {column_name(cell) for cell in cells if not is_blank(cell)}
        for key, top in tops.items()
        for place, cells in enumerate(top)
    }
    if not any(names.values()):
        raise InputError(f"{source.name} holds no rows of data")
    known = [found for found in names if source.is_header(names[found])]
    return known[0] if known else max(names, key=lambda found: len(names[found]))


def under_header(name: str, grid: Iterable[Sequence[Any]], place: int) -> Iterator[tuple[str, Row]]:
    """The rows below the header at `place`, numbered as a spreadsheet shows them."""
    numbered = islice(enumerate(grid, 1), place, None)
    header = ["" if cell is None else cell for cell in next(numbered)[1]]
    named = [column_name(cell) for cell in header]
    values = 0
    for number, cells in numbered:
        # Files that were joined end to end repeat their header.
        if not all(map(is_blank, cells)) and not _repeats(cells, named):
            values += len(header)
            limits.VALUES.check(values, name)
            origin = f"{name}, row {number}"
            yield origin, Row.of(origin, zip_longest(header, cells[: len(header)]))


def _repeats(cells: Sequence[Any], named: Sequence[str]) -> bool:
    return all(column_name(cell or "") == name for cell, name in zip_longest(cells, named, fillvalue=""))
