"""A hash of a cell's settings that is the same in every process."""

import dataclasses
import hashlib
from collections.abc import Iterator, Mapping, Set
from enum import Enum
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd
import torch


def content_key(value: Any) -> str:
    """Hash by content: dataclasses, containers, arrays, tensors, tables and plain values."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(hashlib.sha256(part.encode() if isinstance(part, str) else part).digest())
    return digest.hexdigest()[:32]


def _parts(value: Any) -> Iterator[str | bytes]:
    if isinstance(value, np.generic):
        value = value.item()
    yield type(value).__qualname__
    if value is None or isinstance(value, str | bytes | int | float | range | Enum | PurePath | torch.dtype):
        yield repr(value)
    elif dataclasses.is_dataclass(value):
        yield content_key({field.name: getattr(value, field.name) for field in dataclasses.fields(value)})
    elif isinstance(value, list | tuple):
        yield from map(content_key, value)
    elif isinstance(value, Mapping):
        yield from map(content_key, value.items())
    elif isinstance(value, Set):
        yield from sorted(map(content_key, value))
    elif isinstance(value, np.ndarray):
        yield f"{value.dtype} {value.shape}"
        yield content_key(value.tolist()) if value.dtype.hasobject else value.tobytes()
    elif isinstance(value, torch.Tensor):
        yield f"{value.dtype} {tuple(value.shape)}"
        yield value.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes()
    elif isinstance(value, pd.DataFrame):
        yield content_key(
            [value.index.to_numpy(), {name: column.to_numpy() for name, column in value.items()}]
        )
    else:
        raise TypeError(f"a cell cannot hold a {type(value).__name__}: its content has no stable hash")
