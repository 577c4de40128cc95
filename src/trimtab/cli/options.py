"""Options that several commands take. One that is left out takes the Python API's default."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from trimtab.errors import InputError, choose

if TYPE_CHECKING:
    from trimtab.data import Pairs
    from trimtab.models.model import Model

ModelName = Annotated[str, Argument(metavar="MODEL", help="A hub name or a folder.")]
DataName = Annotated[str, Argument(metavar="DATA", help="A file, or a name from `trimtab datasets`.")]
VectorPath = Annotated[Path, Argument(metavar="VECTOR", help="A trimtab or GGUF vector file.")]
OutFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]
OutFolder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to write.")]
MaybeFolder = Annotated[
    Path | None, Option("--output", "-o", metavar="DIR", help="Also write a report here.")
]
Layers = Annotated[str | None, Option(help="Layers, as in 9,11 or 6-11.")]
Method = Annotated[str | None, Option(help="mean (the default), pca or whitened.")]
Read = Annotated[
    str | None, Option(help="Read each completion at its last token (the default) or as a mean.")
]
Positions = Annotated[str | None, Option(help="response (from the last prompt token on) or all.")]
Format = Annotated[str | None, Option(help="chat or plain. By default, prompts are chat on a chat model.")]
Sparsify = Annotated[str | None, Option(help="distilled (the default), top, sign or random.")]
Scorer = Annotated[str | None, Option(help="vader, or a text classifier on the hub as NAME or NAME:LABEL.")]
Prompts = Annotated[Path | None, Option(help="Prompts that invite free text: one a line, or a table.")]
Seed = Annotated[int, Option(min=0, max=2**32, help="Seeds splits, controls and samples.")]
Limit = Annotated[int | None, Option(min=1, help="Use at most this many pairs.")]
DataDir = Annotated[Path | None, Option(help="A local copy of the public data sets.")]
Letters = Annotated[str, Option(help="A/B questions in both orders (balanced) or one (random).")]
Ray = Annotated[str | None, Option(metavar="ADDRESS", help="Run the cells on this Ray cluster.")]


@dataclass(frozen=True)
class Loading:
    device: Annotated[
        str | None, Option(help="cpu, cuda, cuda:N or auto. By default, a GPU if there is one.")
    ] = None
    dtype: Annotated[str | None, Option(help="float32, bfloat16 or float16.")] = None
    revision: Annotated[str | None, Option(help="The model's branch or commit on the hub.")] = None
    tokenizer: Annotated[str | None, Option(help="Another model's tokenizer, or GPT-1's `original`.")] = None
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Let the model run its own code.")
    ] = False

    def load(self, name: str) -> "Model":
        from trimtab.models.model import load

        return load(name, **asdict(self))


@dataclass(frozen=True)
class Reading:
    format: Format = None
    limit: Limit = None
    seed: Seed = 0
    columns: Annotated[str | None, Option(help="Other column names, as in positive=good,negative=bad.")] = (
        None
    )
    positive_label: Annotated[str | None, Option(help="The label of the positive side of unpaired rows.")] = (
        None
    )
    encoding: Annotated[str | None, Option(help="The file's text encoding.")] = None
    data_dir: DataDir = None
    letters: Letters = "balanced"

    def read(self, source: str) -> "Pairs":
        from trimtab.data import read_pairs

        choose("letters", self.letters, dict.fromkeys(["balanced", "random"]))
        options = {key: value for key, value in asdict(self).items() if key not in ("format", "limit")}
        options["columns"] = assignments("--columns", split(self.columns) or [], "ROLE=COLUMN")
        pairs = read_pairs(source, **options)
        return pairs.limit(self.limit or len(pairs), self.seed)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user set."""
    return {name: value for name, value in options.items() if value is not None}


def split(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]


def assignments(option: str, parts: list[str], form: str) -> dict[str, str]:
    found = {name.strip(): value for name, _, value in (part.partition("=") for part in parts)}
    if len(found) < len(parts) or not all(name and value for name, value in found.items()):
        raise InputError(f"{option} takes {form}, each name once")
    return found


def numbers(option: str, text: str | None, kind: type = float) -> tuple[Any, ...] | None:
    try:
        return None if text is None else tuple(map(kind, text.split(",")))
    except ValueError:
        raise InputError(f'{option} takes numbers separated by commas, not "{text}"') from None


def layer_list(text: str | None) -> list[int] | None:
    if text is None or text == "all":
        return None
    spans = [re.fullmatch(r"(-?\d{1,5})(?:-(\d{1,5}))?", part) for part in split(text) or []]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) if span else None for span in spans]
    if not all(ranges):
        raise InputError(f'--layers takes numbers and ranges, as in 9,11 or 6-11, not "{text}"')
    return sorted({layer for span in ranges for layer in span or ()})
