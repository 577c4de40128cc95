"""How a cell names its model, so that any worker can load it once and keep it."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from trimtab.models.model import Model, load


@dataclass(frozen=True)
class Source:
    """The arguments of `load`. `stamp` changes when the weights do, so that no stale cell is reused."""

    name: str
    device: str | None = None
    dtype: str | None = None
    revision: str | None = None
    tokenizer: str | None = None
    trust_remote_code: bool = False
    stamp: str = ""

    @staticmethod
    def of(model: "str | Source") -> "Source":
        source = model if isinstance(model, Source) else Source(str(model))
        return replace(source, stamp=_stamp(source))

    def load(self) -> Model:
        return _load(self)


@lru_cache(maxsize=1)
def _load(source: Source) -> Model:
    _load.cache_clear()  # free the last model before the next one arrives
    return load(**{key: value for key, value in vars(source).items() if key != "stamp"})


def _stamp(source: Source) -> str:
    """A folder's file sizes and times, or a hub model's commit, without loading any weights."""
    from huggingface_hub import hf_hub_download

    if Path(source.name).is_dir():
        files = sorted(path for path in Path(source.name).iterdir() if path.is_file())
        return repr([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])
    try:
        return Path(hf_hub_download(source.name, "config.json", revision=source.revision)).parent.name
    except Exception:  # only the workers may be able to reach it; if they cannot, `load` says why
        return ""
