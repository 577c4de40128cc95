from dataclasses import replace

import gguf
import numpy as np
import pytest
import torch

import trimtab


def write_foreign(path, tensors):
    """A control vector as repeng writes it."""
    writer = gguf.GGUFWriter(path, "controlvector")
    writer.add_string("controlvector.model_hint", "llama")
    writer.add_uint32("controlvector.layer_count", len(tensors))
    for name, values in tensors.items():
        writer.add_tensor(name, values.astype(np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def test_export_folds_in_the_strength_confirmed_for_all_positions(fitted, tmp_path):
    trimtab.export(fitted.vector, tmp_path / "v.gguf", strength=2)
    (tensor,) = gguf.GGUFReader(tmp_path / "v.gguf").tensors
    assert tensor.name == f"direction.{fitted.layer}"
    np.testing.assert_allclose(
        tensor.data, fitted.vector.values * fitted.all_positions["strength"] * 2, rtol=1e-6
    )
    assert trimtab.Vector.load(tmp_path / "v.gguf").positions == "all"


def test_what_gguf_cannot_express_is_refused_with_the_cure(vector, tmp_path):
    with pytest.raises(trimtab.InputError, match="--positions all"):
        trimtab.export(vector, tmp_path / "v.gguf")
    with pytest.raises(trimtab.InputError, match=r"layer 0.*--layers 1-3"):
        trimtab.export(replace(vector, directions={0: vector.values}, positions="all"), tmp_path / "v.gguf")
    assert not list(tmp_path.iterdir())


def test_another_tools_file_of_many_layers_steers_all_of_them(model, vector, tmp_path):
    write_foreign(tmp_path / "v.gguf", {f"direction.{n}": vector.values.numpy() * n for n in (1, 2)})
    ours = replace(vector, directions={1: vector.values, 2: vector.values * 2}, positions="all")
    theirs = trimtab.Vector.load(tmp_path / "v.gguf")
    assert trimtab.generate(model, "Hi", theirs).equals(trimtab.generate(model, "Hi", ours))
    assert torch.equal(trimtab.compress(theirs, 32, sparsify="top")[2].values.sign(), vector.values.sign())


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"direction.1": np.ones(64)}, "another model"),
        ({"direction.9": np.ones(32)}, "out of range"),
        ({"direction.1": np.ones(32), "extra": np.ones(32)}, "not a float32 direction"),
        ({"direction.1": np.full(32, np.nan)}, "NaN"),
    ],
)
def test_file_that_does_not_fit_is_refused(model, tmp_path, tensors, message):
    write_foreign(tmp_path / "v.gguf", tensors)
    with pytest.raises(trimtab.InputError, match=message):
        trimtab.generate(model, "Hi", trimtab.Vector.load(tmp_path / "v.gguf"))
