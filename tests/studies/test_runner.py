import signal
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

from trimtab.errors import InputError
from trimtab.studies import runner
from trimtab.studies.keys import content_key
from trimtab.studies.runner import run_cells

STUDY = """
import os, signal, sys
from dataclasses import dataclass
import numpy as np, pandas as pd
from trimtab.studies.runner import run_cells

@dataclass(frozen=True)
class Cell:
    seed: int
    words: frozenset = frozenset("abcdef")  # each process orders a set its own way

def compute(cell):
    if str(cell.seed) in sys.argv[2:]:
        os.kill(os.getpid(), signal.SIGKILL)
    print(cell.seed, flush=True)
    return pd.DataFrame({"seed": cell.seed, "value": np.random.default_rng(cell.seed).normal(size=3)})

run_cells(compute, map(Cell, range(5)), sys.argv[1]).to_parquet(sys.argv[1] + "/table.parquet")
"""


@dataclass(frozen=True)
class Cell:
    seed: int
    content: object = None


computed = []


def compute(cell):
    computed.append(cell.seed)
    return pd.DataFrame({"seed": cell.seed, "value": np.random.default_rng(cell.seed).normal(size=3)})


@pytest.fixture(autouse=True)
def forget():
    computed.clear()


def test_a_killed_run_resumes_to_the_table_of_an_undisturbed_one(tmp_path):
    def study(*die_at):
        command = [sys.executable, "-c", STUDY, str(tmp_path), *die_at]
        return subprocess.run(command, capture_output=True, text=True)

    assert study("3").returncode == -signal.SIGKILL
    assert study().stdout.split() == ["3", "4"]
    undisturbed = run_cells(compute, map(Cell, range(5)), tmp_path / "undisturbed")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "table.parquet"), undisturbed)


def test_tables_come_in_cell_order_and_each_is_computed_once(tmp_path):
    run_cells(compute, [Cell(1)], tmp_path)
    table = run_cells(compute, [Cell(2), Cell(1), Cell(0), Cell(2)], tmp_path)
    assert list(table.seed[::3]) == [2, 1, 0, 2]
    assert computed == [1, 2, 0]


def test_a_log_follows_a_resumed_run(tmp_path, caplog):
    run_cells(compute, [Cell(1)], tmp_path)
    caplog.clear()
    with caplog.at_level("INFO", "trimtab"):
        run_cells(compute, map(Cell, range(3)), tmp_path, label="sets")
    assert [message.partition(" after")[0] for message in caplog.messages] == [
        "sets: 1 of 3 already saved",
        "sets: 2 of 3 saved",
        "sets: 3 of 3 saved",
    ]


def test_a_changed_setting_version_or_function_reuses_nothing(tmp_path, monkeypatch):
    cell = Cell(0, np.zeros(5000))
    run_cells(compute, [cell], tmp_path)
    run_cells(compute, [replace(cell, content=np.eye(1, 5000, 2500)[0])], tmp_path)
    run_cells(lambda cell: compute(cell), [cell], tmp_path)
    monkeypatch.setattr(runner, "version", lambda name: "99")
    run_cells(compute, [cell], tmp_path)
    assert len(computed) == 4


def test_a_damaged_cell_is_computed_again(tmp_path):
    first = run_cells(compute, [Cell(0)], tmp_path)
    next(tmp_path.glob("cells/*.parquet")).write_bytes(b"PAR1")
    pd.testing.assert_frame_equal(run_cells(compute, [Cell(0)], tmp_path), first)


def test_a_bad_folder_is_refused_before_any_work(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="cannot write"):
        run_cells(compute, [Cell(0)], tmp_path / "file")
    assert not computed


def test_different_content_has_different_keys():
    values = [
        None,
        1,
        1.0,
        True,
        "1",
        b"1",
        Path("1"),
        (1,),
        ((1,),),
        ("a", "b"),
        ("ab",),
        {1},
        {1: 2},
        {2: 1},
    ]
    values += [np.zeros(4), np.zeros((2, 2)), np.zeros(4, int), np.array(["a", None]), Cell(0), Cell(1)]
    values += [torch.zeros(2), torch.ones(2), torch.ones(2).bfloat16(), torch.tensor(1.0)]
    values += [pd.DataFrame({"a": ["x"]}), pd.DataFrame({"a": ["y"]}), pd.DataFrame({"b": ["x"]})]
    assert len(set(map(content_key, values))) == len(values)


def test_content_without_a_stable_hash_is_refused():
    with pytest.raises(TypeError, match="stable hash"):
        content_key(Cell(0, object()))
