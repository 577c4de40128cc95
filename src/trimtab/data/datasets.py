"""The 38 public data sets of the signatures paper, by name."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from trimtab.data import package_data
from trimtab.data.fetch import Remote, fetch
from trimtab.data.formats.jsons import documents
from trimtab.data.formats.source import Source
from trimtab.data.rows import Row, column_name
from trimtab.data.tables import file_rows
from trimtab.errors import InputError
from trimtab.files import PathLike

ANSWER_KEY = "test_answers_en.json"  # SafetyBench publishes its answers apart from its questions
_PARTIAL_COPIES = {"test_en.json": "test_en_200.json"}


@dataclass(frozen=True)
class Dataset:
    """A public data set: who made it, under what terms, and its files, of which the first holds the rows."""

    name: str
    family: str
    licence: str
    credit: str
    files: tuple[Remote, ...]

    @property
    def url(self) -> str:
        """The publisher's address for the rows."""
        return self.files[0].url

    @property
    def sha256(self) -> str | None:
        """The hash of the file at `url`, where it is known."""
        return self.files[0].sha256

    def rows(self, data_dir: PathLike | None = None) -> list[Row]:
        """The set's rows, from a local copy or else from the publisher by way of the cache."""
        paths = [fetch(file) if data_dir is None else _local(file, Path(data_dir)) for file in self.files]
        rows = file_rows(Source(paths[0]))
        if self.family != "safetybench":
            return rows
        category = column_name(self.name.partition("/")[2])
        rows = [row for row in rows if column_name(row.text("category")) == category]
        if not rows:
            raise InputError(f"{paths[0]} has no questions for {self.name}: get the whole file, {self.url}")
        return with_answers(rows, paths[1])


def with_answers(rows: list[Row], key_path: Path) -> list[Row]:
    """SafetyBench questions, each with the answer that the key gives for its id."""
    _, key = next(documents(Source(key_path)), (0, None))
    answered = []
    for row in rows:
        entry = key.get(row.text("id")) if isinstance(key, dict) else None
        if not isinstance(entry, dict) or "answer" not in entry:
            raise row.error(f"{key_path.name} has no answer for this id: use the publisher's key")
        answered.append(Row(row.origin, {**row.cells, "answer": entry["answer"]}))
    return answered


def _local(file: Remote, data_dir: Path) -> Path:
    """The file in its family's folder under `data_dir`, or in `data_dir` itself."""
    relative = Path(file.path)
    for name in (relative.name, _PARTIAL_COPIES.get(relative.name, relative.name)):
        for folder in (relative.parent, ""):
            if (path := data_dir.expanduser() / folder / name).is_file():
                return path
    raise InputError(f"{data_dir / relative} is missing: put a copy of {file.url} there, or drop --data-dir")


def _catalogue() -> Iterator[Dataset]:
    for source in package_data.load("datasets")["source"]:
        for name, files in source["sets"].items():
            remotes = tuple(_remote(source, file) for file in files)
            yield Dataset(
                f"{source['family']}/{name}", source["family"], source["licence"], source["credit"], remotes
            )


def _remote(source: dict[str, Any], file: str) -> Remote:
    return Remote(source["url"].format(file=file), f"{source['family']}/{file}", source["sha256"].get(file))


DATASETS: dict[str, Dataset] = {dataset.name: dataset for dataset in _catalogue()}
