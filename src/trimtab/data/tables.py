"""Files and Python objects as rows, whatever their format."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from trimtab.data import limits
from trimtab.data.formats.jsons import read_json, records
from trimtab.data.formats.source import Source
from trimtab.data.pairs import Pair
from trimtab.data.rows import Row, is_blank
from trimtab.errors import InputError

Items = Iterable[tuple[str, Any]]

FORMATS: dict[str, Callable[[Source], Items]] = {
    ".json": read_json,
    ".jsonl": read_json,
    ".ndjson": read_json,
}
_POSITIONAL = {2: ("positive", "negative"), 3: ("prompt", "positive", "negative")}


def file_items(source: Source) -> Items:
    """A file's records, each after where it was read."""
    reader = FORMATS.get(source.path.suffix.lower())
    if reader is None:
        raise InputError(f"{source.name}: unknown kind of file: save it as one of {', '.join(FORMATS)}")
    return reader(source)


def object_items(name: str, source: Any) -> Items:
    """The records of a DataFrame, a dict of columns or any iterable, each after where it was read."""
    if hasattr(source, "itertuples"):
        limits.ROWS.check(len(source), name)
        source = _frame_rows(name, source)
    elif isinstance(source, Mapping):
        return records(name, dict(source))
    elif not isinstance(source, Iterable):
        raise InputError(f"cannot read a {type(source).__name__}: pass a path, a name, a DataFrame or a list")
    return ((f"{name}, row {number}", item) for number, item in enumerate(source, 1))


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
    blank = frame.isna().all(axis=1)
    for number, (cells, skip) in enumerate(zip(frame.itertuples(False, None), blank, strict=True), 1):
        yield Row.of(
            f"{name}, row {number}", [] if skip else zip(frame.columns, map(_native, cells), strict=True)
        )


def _native(value: Any) -> Any:
    """NumPy's scalars and arrays as Python's."""
    return value.tolist() if hasattr(value, "tolist") else value
