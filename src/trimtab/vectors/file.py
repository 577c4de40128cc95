"""The vector file: safetensors, with one JSON document in its metadata."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save
from torch import Tensor

from trimtab.errors import InputError
from trimtab.files import PathLike, staged_file, to_json
from trimtab.vectors.identity import Identity
from trimtab.vectors.vector import Vector

VERSION = 1
FILE_NAME = "vector.safetensors"
MAX_BYTES = 256 * 2**20
MAX_VALUES = 2**24  # layers x width; the largest open models need an eighth of it


def pack(values: Tensor) -> dict[str, np.ndarray]:
    """One layer in its smallest exact form: one-bit, sparse or dense."""
    dense = values.numpy()
    indices: np.ndarray = np.flatnonzero(dense).astype(np.uint16 if len(dense) <= 2**16 else np.uint32)
    kept = dense[indices]
    if len(np.unique(abs(kept))) == 1:
        return {"indices": indices, "signs": np.packbits(kept > 0), "scale": abs(kept[:1])}
    if 0 < len(kept) <= len(dense) // 2:
        return {"indices": indices, "values": kept}
    return {"values": np.ascontiguousarray(dense)}


def _unpack(parts: Mapping[str, np.ndarray], width: int) -> Tensor:
    if "indices" not in parts:
        return torch.tensor(parts["values"])
    indices = parts["indices"]
    dense = np.zeros(width, np.float32)
    if "signs" in parts:
        dense[indices] = np.where(np.unpackbits(parts["signs"], count=len(indices)), 1, -1) * parts["scale"]
    else:
        dense[indices] = parts["values"]
    return torch.from_numpy(dense)


def _checksum(document: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(f"{name}:{tensors[name].dtype}:".encode() + tensors[name].tobytes())
    return digest.hexdigest()[:16]


def describe(vector: Vector) -> dict[str, Any]:
    """Everything about a vector but its values, in JSON's types."""
    document = {
        "version": VERSION,
        "model": asdict(vector.model),
        "layers": vector.layers,
        "residual_norms": dict(vector.residual_norms),
        "positions": vector.positions,
        "format": vector.format,
        "template": dict(vector.template),
        "method": vector.method,
        "evidence": dict(vector.evidence),
    }
    return json.loads(to_json(document))


def restore(document: Mapping[str, Any], directions: Mapping[int, Tensor]) -> Vector:
    """The inverse of `describe`."""
    return Vector(
        directions,
        Identity(**{**document["model"], "fingerprint": tuple(document["model"]["fingerprint"])}),
        {int(layer): float(norm) for layer, norm in document["residual_norms"].items()},
        **{key: document[key] for key in ("positions", "format", "template", "method", "evidence")},
    )


def seal(vector: Vector, tensors: Mapping[str, np.ndarray]) -> str:
    """The JSON document for a file, with a checksum over itself and the file's tensors."""
    document = describe(vector)
    return json.dumps(document | {"checksum": _checksum(document, tensors)}, separators=(",", ":"))


def unseal(text: str, tensors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    document = json.loads(text)
    if document["version"] != VERSION:
        raise InputError(f"format version {document['version']} needs a newer trimtab")
    if document.pop("checksum") != _checksum(document, tensors):
        raise InputError("the file is damaged: its checksum does not match")
    return document


def to_bytes(vector: Vector) -> bytes:
    tensors = {
        f"layer.{layer}.{part}": array
        for layer, values in vector.directions.items()
        for part, array in pack(values).items()
    }
    return save(tensors, {"trimtab": seal(vector, tensors)})


def write(vector: Vector, path: PathLike) -> None:
    with staged_file(path) as scratch:
        scratch.write_bytes(to_bytes(vector))


def locate(path: PathLike) -> Path:
    """The vector file at `path`, which may be the folder that `fit` wrote."""
    path = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"{path}: no such vector file")
    return path


def read(path: PathLike) -> Vector:
    path = locate(path)
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB, too large for a steering vector")
    with path.open("rb") as stream:
        is_gguf = stream.read(4) == b"GGUF"
    try:
        if is_gguf:
            from trimtab.vectors import gguf

            return gguf.read(path)
        return _read_safetensors(path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (SafetensorError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is damaged or is not a vector file ({error})") from None


def _read_safetensors(path: Path) -> Vector:
    with safe_open(path, "np") as stored:
        if "trimtab" not in (stored.metadata() or {}):
            raise InputError("a safetensors file, but not a trimtab vector")
        tensors = {name: stored.get_tensor(name) for name in stored.offset_keys()}
        document = unseal(stored.metadata()["trimtab"], tensors)
    width = document["model"]["width"]
    if width * len(document["layers"]) > MAX_VALUES:
        raise InputError(f"more than {MAX_VALUES:,} values, too many for a steering vector")
    parts: dict[int, dict[str, np.ndarray]] = {layer: {} for layer in document["layers"]}
    for name, array in tensors.items():
        _, layer, part = name.split(".")
        parts[int(layer)][part] = array
    return restore(document, {layer: _unpack(found, width) for layer, found in parts.items()})
