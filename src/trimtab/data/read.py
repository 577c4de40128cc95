"""The ways in: pairs or prompts from a file, a name or a Python object."""

import io
import os
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from trimtab.data.builtin import BUILT_IN, built_in_pairs
from trimtab.data.choices import Letters
from trimtab.data.datasets import ANSWER_KEY, DATASETS, with_answers
from trimtab.data.formats.source import Source
from trimtab.data.layouts import Reading, build_pairs
from trimtab.data.pairs import Pairs
from trimtab.data.rows import Row, excerpt
from trimtab.data.tables import as_rows, column_names, file_rows, object_rows
from trimtab.errors import InputError
from trimtab.files import PathLike

_PROMPT_COLUMNS = ("prompt", "question", "text", "prompts", "questions")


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
    """Read contrasting examples.

    `source` is a path, the name of a built-in or public set, a DataFrame, `Pairs`, or a list of dicts,
    tuples or objects with `.positive` and `.negative`. `columns` maps a role to the column that plays
    it, as in `{"positive": "good"}`. `positive_label` picks the positive side of unpaired rows.
    `data_dir` holds local copies of the public sets. An A/B question comes in both letter orders, or
    with `letters="random"` in one; `seed` draws that order, and the wrong option of a multiple choice.
    """
    reading = Reading(columns or {}, positive_label, letters, seed)
    if isinstance(source, Pairs):
        return source
    if isinstance(source, str) and source in BUILT_IN:
        return built_in_pairs(source)
    if isinstance(source, str) and source in DATASETS:
        name, rows = source, DATASETS[source].rows(data_dir)
    elif isinstance(source, str | os.PathLike):
        path = _existing(source, [*BUILT_IN, *DATASETS])
        name, rows = path.name, file_rows(Source(path, encoding, reading.layout))
        if rows[0].cells.keys() == {"question", "options", "category", "id"}:
            rows = with_answers(rows, path.with_name(ANSWER_KEY))
    else:
        name, rows = "pairs", object_rows("pairs", source)
    return Pairs(build_pairs(name, rows, reading), name)


def read_prompts(source: Any, *, encoding: str | None = None) -> list[str]:
    """Prompts from a list, a .txt file with one a line, or a table with a prompt, question or text column."""
    if not isinstance(source, str | os.PathLike):
        name, rows = "prompts", object_rows("prompts", source)
    else:
        file = Source(_existing(source), encoding, _prompt_column)
        name, rows = file.name, _lines(file) if file.path.suffix.lower() == ".txt" else file_rows(file)
    names = column_names(rows)
    column = _prompt_column(names)
    if column is None:
        raise InputError(f'{name}: no column of prompts among {excerpt(names)}: name one "prompt"')
    return [row.text(column) for row in rows]


def _prompt_column(names: Collection[str]) -> str | None:
    return next((column for column in _PROMPT_COLUMNS if column in names), None)


def _lines(file: Source) -> list[Row]:
    return as_rows(
        file.name,
        ((f"{file.name}, line {n}", line.strip()) for n, line in enumerate(io.StringIO(file.text()), 1)),
    )


def _existing(source: PathLike, names: Collection[str] = ()) -> Path:
    path = Path(os.path.expanduser(source))
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder: name a file in it")
    if not os.path.exists(path):
        near = get_close_matches(os.fspath(source), names, n=1, cutoff=0.7)
        raise InputError(
            f"{os.fspath(source)}: no such file"
            + (" or named data set" if names and not path.suffix else "")
            + (f': did you mean "{near[0]}"?' if near else "")
        )
    return path
