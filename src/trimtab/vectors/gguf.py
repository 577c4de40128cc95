"""GGUF control vectors, as llama.cpp, repeng and EasySteer read them.

`direction.N` is added to the output of zero-based block N at every position.
"""

import re
import shlex
from pathlib import Path

import gguf
import numpy as np
import torch

from trimtab.errors import InputError
from trimtab.files import PathLike, staged_file
from trimtab.vectors import file
from trimtab.vectors.identity import Identity
from trimtab.vectors.vector import Vector

ARCHITECTURE = "controlvector"


def at_all_positions(vector: Vector) -> Vector:
    """The vector at the strength that holds when every position is steered."""
    remake = f"trimtab fit {vector.model.name} DATA --positions all"
    if 0 in vector.layers:
        raise InputError(
            "llama.cpp cannot steer layer 0 and would silently run unsteered: "
            f"use later layers, as in `{remake} --layers 1-{(vector.model.depth or 2) - 1} -o DIR`"
        )
    if vector.positions == "all":
        return vector
    evidence = vector.evidence.get("all_positions")
    if not evidence or evidence["verdict"] == "not steerable":
        why = "did not steer there" if evidence else "has no strength for that"
        raise InputError(
            f"a GGUF vector steers all positions and this one {why}: make one with `{remake} -o DIR`, "
            "or add `--positions all` to the `extract` or `compress` command"
        )
    scaled = vector * evidence["strength"]
    return scaled.with_directions(scaled.directions, positions="all", evidence=evidence)


def write(vector: Vector, path: PathLike) -> None:
    """Write a vector of `all` positions. Our own description goes in metadata, since no tensor may."""
    with staged_file(path) as scratch:
        writer = gguf.GGUFWriter(scratch, ARCHITECTURE)
        writer.add_string(f"{ARCHITECTURE}.model_hint", vector.model.architecture or vector.model.name)
        writer.add_uint32(f"{ARCHITECTURE}.layer_count", len(vector.layers))
        tensors = {f"direction.{layer}": values.numpy() for layer, values in vector.directions.items()}
        writer.add_string("trimtab", file.seal(vector, tensors))
        for name, values in tensors.items():
            writer.add_tensor(name, values)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


def export(vector: Vector, path: PathLike, strength: float = 1.0) -> str:
    """Write a control vector with its strength folded in. Returns the llama.cpp command that runs it."""
    everywhere = at_all_positions(vector)
    write(everywhere if strength == 1 else everywhere * strength, path)
    return f"llama-cli -m MODEL.gguf --control-vector {shlex.quote(str(path))}"


class _Reader(gguf.GGUFReader):
    def _get(self, offset, dtype, count=1, override_order=None):  # type: ignore[no-untyped-def]
        # The library returns short arrays past the end, and loops for as long as a damaged count says.
        if int(offset) + np.dtype(dtype).itemsize * int(count) > len(self.data):
            raise InputError("the file is truncated or damaged")
        return super()._get(offset, dtype, count, override_order)


def read(path: Path) -> Vector:
    reader = _Reader(path)
    fields = {name: field.contents() for name, field in reader.fields.items()}
    if fields.get("general.architecture") != ARCHITECTURE:
        raise InputError("a GGUF file, but not a control vector")
    directions = {}
    for tensor in reader.tensors:
        name = re.fullmatch(r"direction\.(\d+)", tensor.name)
        if not name or tensor.tensor_type != gguf.GGMLQuantizationType.F32:
            raise InputError(f'tensor "{tensor.name}" is not a float32 direction.N')
        directions[int(name[1])] = torch.tensor(np.array(tensor.data))
    if "trimtab" in fields:
        document = file.unseal(fields["trimtab"], {tensor.name: tensor.data for tensor in reader.tensors})
        return file.restore(document, directions)
    hint = str(fields.get(f"{ARCHITECTURE}.model_hint", "unknown"))
    width = max((len(values) for values in directions.values()), default=0)
    return Vector(directions, Identity(hint, width, architecture=hint), positions="all", method="imported")
