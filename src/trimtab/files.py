"""Writing results so that an earlier one is never left half overwritten."""

import json
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trimtab.errors import InputError

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike, *, folder: bool) -> None:
    """Refuse an output path now rather than after minutes of work."""
    path = Path(path)
    if path.exists() and path.is_dir() != folder:
        found, wanted = ("file", "folder") if folder else ("folder", "file")
        raise InputError(f"{path} is a {found}: name a {wanted} to write to")
    parent = next(p for p in ([path] if folder else []) + list(path.absolute().parents) if p.exists())
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write to {path}: {parent} is not a writable folder")


@contextmanager
def staged_folder(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder whose files move into `folder` only once all of them are written."""
    check_writable(folder, folder=True)
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".writing-", dir=folder))
    try:
        yield scratch
        written = {folder / p.relative_to(scratch): p for p in scratch.rglob("*") if p.is_file()}
        for target, source in written.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
    finally:
        shutil.rmtree(scratch)


@contextmanager
def staged_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that is renamed to `path` when the block ends without an error."""
    check_writable(path, folder=False)
    with staged_folder(Path(path).parent) as scratch:
        yield scratch / Path(path).name


def plain(value: Any) -> Any:
    """A value in JSON's own types: tables become lists of rows, and NaN becomes null."""
    if hasattr(value, "columns"):
        return plain(value.to_dict("records"))
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return os.fspath(value) if isinstance(value, Path) else value


def to_json(value: Any, indent: int | None = 2) -> str:
    """Strict JSON for a result."""
    return json.dumps(plain(value), indent=indent, allow_nan=False)
