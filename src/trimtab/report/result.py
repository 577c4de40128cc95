"""A result that saves itself and shows itself in a notebook."""

import json
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trimtab.errors import choose
from trimtab.files import PathLike, plain, staged_folder, to_json
from trimtab.findings import Findings

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame

RESULT, REPORT, VECTOR = "result.json", "report.html", "vector.safetensors"
FIGURE_FORMATS = dict.fromkeys(["png", "pdf"])
AS_JSONL = {"generations", "pairs"}  # for programs to read back; other rows are CSV, for spreadsheets


class Result(Findings):
    """The figures of `result.json` as attributes, its tables as DataFrames, and `vector` if there is one."""

    @staticmethod
    def of(findings: Findings) -> "Result":
        return Result(**vars(findings))

    def to_dict(self) -> dict[str, Any]:
        return plain(self.summary | self.tables)

    def figures(self) -> dict[str, "Figure"]:
        from trimtab.report.figures import figures

        return figures(self)

    def save(self, folder: PathLike, figure_format: str = "png") -> None:
        """Write result.json, report.html, the figures, the rows and the vector.

        Nothing is replaced until all is written. An earlier result that has files this one lacks, such as
        a vector, is moved whole into `earlier-N`, so that a folder never mixes two results.
        """
        from trimtab.report.page import page

        choose("figure format", figure_format, FIGURE_FORMATS)
        figures = self.figures()
        with staged_folder(folder) as scratch:
            (scratch / REPORT).write_text(page(self, figures), "utf-8", "replace")
            (scratch / "figures").mkdir()
            for name, figure in figures.items():
                figure.savefig(scratch / "figures" / f"{name}.{figure_format}", dpi=150)
            for name, rows in self.rows.items():
                _write_rows(rows, scratch / name)
            if self.vector and self.kind == "fit":
                self.vector.save(scratch / VECTOR)
            elif self.vector:
                for layer in self.vector.layers:
                    self.vector[layer].save(scratch / "vectors" / f"layer-{layer}.safetensors")
            files = sorted(
                path.relative_to(scratch).as_posix() for path in scratch.rglob("*") if path.is_file()
            )
            (scratch / RESULT).write_text(
                to_json(self.to_dict() | {"kind": self.kind, "files": files}) + "\n"
            )
            _set_aside(Path(folder), files)

    def __repr__(self) -> str:
        shown = (key for key in ("verdict", "layer", "effect", "cost") if key in self.summary)
        return f"Result({', '.join([self.kind, *(f'{key}={self.summary[key]!r}' for key in shown)])})"

    def _repr_html_(self) -> str:
        from trimtab.report.page import framed, page

        return framed(page(self, self.figures()))


def _write_rows(rows: "DataFrame", stem: Path) -> None:
    if stem.name in AS_JSONL:
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in plain(rows))
        stem.with_suffix(".jsonl").write_text("".join(lines), "utf-8")
    else:
        rows.map(_as_text).to_csv(stem.with_suffix(".csv"), index=False, encoding="utf-8-sig")


def _as_text(cell: Any) -> Any:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _set_aside(folder: Path, files: list[str]) -> None:
    try:
        listed = {*json.loads((folder / RESULT).read_bytes())["files"], RESULT}
    except (OSError, ValueError, LookupError, TypeError):
        return
    present = [path.relative_to(folder) for pattern in ("*", "*/*") for path in folder.glob(pattern)]
    earlier = [path for path in present if path.as_posix() in listed]
    if {path.as_posix() for path in earlier} - {*files, RESULT}:
        aside = next(path for n in count(1) if not (path := folder / f"earlier-{n}").exists())
        for path in earlier:
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).rename(aside / path)
