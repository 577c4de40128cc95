"""Files and Python objects as rows, whatever their format."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from trimtab.data import limits
from trimtab.data.formats.delimited import read_delimited
from trimtab.data.formats.jsons import read_json, records
from trimtab.data.formats.parquet import read_parquet
from trimtab.data.formats.source import Source
from trimtab.data.formats.xlsx import read_xlsx
from trimtab.data.pairs import Pair
from trimtab.data.rows import Row, is_blank
from trimtab.errors import InputError

Items = Iterable[tuple[str, Any]]

FORMATS: dict[str, Callable[[Source], Items]] = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".txt": read_delimited,
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
    ".parquet": read_parquet,
    ".xlsx": read_xlsx,
}
_POSITIONAL = {2: ("positive", "negative"), 3: ("prompt", "positive", "negative")}


def file_rows(source: Source) -> list[Row]:
    """A file's rows, read as its suffix says."""
    reader = FORMATS.get(source.path.suffix.lower())
    if reader is None:
        raise InputError(f"{source.name}: unknown kind of file: save it as one of {', '.join(FORMATS)}")
    return as_rows(source.name, reader(source))


def object_rows(name: str, source: Any) -> list[Row]:
    """The rows of a DataFrame, a dict of columns or any iterable of records."""
    if hasattr(source, "itertuples"):
        limits.ROWS.check(len(source), name)
        source = _frame_rows(name, source)
    elif isinstance(source, Mapping):
        source = dict(source)
    elif not isinstance(source, Iterable):
        raise InputError(f"cannot read a {type(source).__name__}: pass a path, a name, a DataFrame or a list")
    return as_rows(name, records(name, source))


def column_names(rows: Iterable[Row]) -> list[str]:
    """Every column that some row has, in order of appearance."""
    return list(dict.fromkeys(column for row in rows for column in row.cells))


def as_rows(name: str, items: Items) -> list[Row]:
    """Records as rows, without the blank ones. There is at least one."""
    rows = []
    for count, (origin, item) in enumerate(items, 1):
        limits.ROWS.check(count, name)
        row = _as_row(origin, item)
        if not all(map(is_blank, row.cells.values())):
            rows.append(row)
    if not rows:
        raise InputError(f"{name} holds no rows of data")
    return rows


def _as_row(origin: str, item: Any) -> Row:
    if isinstance(item, Row):
        return item
    if isinstance(item, Pair):
        return Row(item.origin or origin, item.record())
    if isinstance(item, Mapping):
        return Row.of(origin, ((key, _native(value)) for key, value in item.items()))
    if hasattr(item, "positive") and hasattr(item, "negative"):
        roles = ("prompt", "positive", "negative", "group", "negative_prompt")
        return _as_row(origin, {role: getattr(item, role) for role in roles if hasattr(item, role)})
    if isinstance(item, list | tuple) and len(item) in _POSITIONAL:
        return _as_row(origin, dict(zip(_POSITIONAL[len(item)], item, strict=True)))
    if isinstance(item, str):
        return Row(origin, {"text": item})
    raise InputError(
        f"{origin}: expected named columns, (positive, negative) or (prompt, positive, negative)"
    )


def _frame_rows(name: str, frame: Any) -> Iterator[Row]:
    """pandas turns the texts "NA" and "None" into NaN, so a NaN is refused rather than read as empty."""
    rows = zip(frame.itertuples(index=False, name=None), frame.isna().to_numpy(), strict=False)
    for number, (values, gaps) in enumerate(rows, 1):
        cells = (
            math.nan if gap and value is not None else _native(value)
            for value, gap in zip(values, gaps, strict=True)
        )
        yield Row.of(f"{name}, row {number}", [] if gaps.all() else zip(frame.columns, cells, strict=True))


def _native(value: Any) -> Any:
    """NumPy's scalars and arrays as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value
