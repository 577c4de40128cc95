from dataclasses import replace
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import trimtab
from trimtab.vectors import file
from trimtab.vectors.identity import Identity
from trimtab.vectors.sparsify import sparsify

VALUES = torch.linspace(-1, 2, 768)
DIRECTIONS = {1: VALUES, 4: sparsify(VALUES, 20, "top"), 9: sparsify(VALUES - 0.49, 12, "sign")}
VECTOR = trimtab.Vector(
    DIRECTIONS, Identity("m", 768, 12, "gpt2", None, (0.5, -0.25)), {9: 7.0}, "all", evidence={"effect": 1.5}
)
QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)


def assert_same(loaded, vector):
    assert file.describe(loaded) == file.describe(vector)
    assert all(torch.equal(loaded.directions[n], values) for n, values in vector.directions.items())


def test_dense_sparse_and_one_bit_layers_read_back_exactly(tmp_path):
    VECTOR.save(tmp_path / "v")
    assert_same(trimtab.Vector.load(tmp_path / "v"), VECTOR)
    assert sum(part.nbytes for part in file.pack(DIRECTIONS[9]).values()) == 12 * 2 + 2 + 4


def test_file_of_format_version_1_opens():
    loaded = trimtab.Vector.load(Path(__file__).with_name("version-1.safetensors"))
    assert file.describe(loaded) == file.describe(VECTOR)
    torch.testing.assert_close(dict(loaded.directions), DIRECTIONS)


@QUICK
@given(
    st.lists(
        st.floats(width=32, allow_nan=False, allow_infinity=False) | st.just(0.0), min_size=1, max_size=9
    )
)
def test_any_finite_values_read_back(tmp_path_factory, values):
    path, vector = (
        tmp_path_factory.getbasetemp() / "any",
        trimtab.Vector({0: torch.tensor(values)}, Identity("m", len(values))),
    )
    vector.save(path)
    assert_same(trimtab.Vector.load(path), vector)


@QUICK
@given(st.booleans(), st.integers(0, 900), st.binary(max_size=8), st.booleans())
def test_damaged_file_gives_the_vector_or_a_clear_error(tmp_path_factory, gguf, at, junk, cut):
    path = tmp_path_factory.getbasetemp() / "damaged"
    trimtab.export(VECTOR, path) if gguf else VECTOR.save(path)
    whole = path.read_bytes()
    path.write_bytes(whole[:at] + junk + (b"" if cut else whole[at + len(junk) :]))
    try:
        loaded = trimtab.Vector.load(path)
    except trimtab.InputError as error:
        assert str(path) in str(error)
    else:
        assert_same(loaded, VECTOR)


def test_newer_format_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(file, "VERSION", 2)
    VECTOR.save(tmp_path / "v")
    monkeypatch.undo()
    with pytest.raises(trimtab.InputError, match="newer trimtab"):
        trimtab.Vector.load(tmp_path / "v")


@pytest.mark.parametrize("bad", [torch.nan, torch.inf])
def test_values_that_are_not_finite_are_refused(bad):
    with pytest.raises(trimtab.InputError, match="NaN or infinite"):
        replace(VECTOR, directions={1: VALUES * bad})


def test_arithmetic_merges_layers_and_drops_the_evidence():
    total = 2 * VECTOR[1] - VECTOR + VECTOR[4] / 2
    torch.testing.assert_close(dict(total.directions), {1: VALUES, 4: -DIRECTIONS[4] / 2, 9: -DIRECTIONS[9]})
    assert VECTOR.evidence and not total.evidence and not (-VECTOR).evidence
