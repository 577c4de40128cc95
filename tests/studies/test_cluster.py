"""Ray runs in a child process, whose environment keeps it on loopback from before it is imported."""

import os
import subprocess
import sys
import tempfile
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest

from trimtab.errors import InputError
from trimtab.studies.cluster import worker_shares
from trimtab.studies.runner import run_cells

HEAD = """
import subprocess, sys, ray

address = ray.init(
    address="local", _node_ip_address="127.0.0.1", include_dashboard=False, num_cpus=1, num_gpus=0,
    resources={"TPU": 0}, object_store_memory=100 * 2**20,
).address_info["address"]
try:
    subprocess.run([sys.executable, "-c", *sys.argv[1:], address], check=True, timeout=300)
finally:
    ray.shutdown()
"""

DRIVER = """
import os, signal, sys
from dataclasses import dataclass
from pathlib import Path
import numpy as np, pandas as pd
from trimtab.errors import InputError
from trimtab.studies.runner import run_cells

folder, address = Path(sys.argv[1]), sys.argv[2]
driver = os.getpid()

@dataclass(frozen=True)
class Cell:
    seed: int

def compute(cell):
    if cell.seed < 0:
        raise InputError("seed is negative")
    if cell.seed == 2 and os.getpid() != driver and not (folder / "lost").exists():
        (folder / "lost").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    values = np.random.default_rng(cell.seed).normal(size=3)
    return pd.DataFrame({"seed": cell.seed, "value": values, "process": os.getpid()})

cells = [Cell(seed) for seed in range(6)]
run_cells(compute, cells, folder / "local").to_parquet(folder / "local.parquet")
run_cells(compute, cells, folder / "ray", ray=address).to_parquet(folder / "ray.parquet")
try:
    run_cells(compute, [Cell(-1)], folder / "ray", ray=address)
except InputError as error:
    (folder / "error.txt").write_text(f"{type(error).__name__}: {error}")
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    if not find_spec("ray") or not version("ray").startswith("2.61."):
        pytest.skip("needs Ray 2.61, whose switches for staying on loopback are known")
    folder = tmp_path_factory.mktemp("cluster")
    with tempfile.TemporaryDirectory() as home:  # a short path, as Ray puts sockets under it
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # else Ray asks the clouds' metadata servers
        environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")} | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # else it probes for the node's outside address
        }
        subprocess.run([sys.executable, "-c", HEAD, DRIVER, str(folder)], env=environment, check=True)
    return folder


def test_a_run_that_loses_a_worker_gives_the_table_of_an_undisturbed_one(outcome):
    local, remote = (pd.read_parquet(outcome / f"{name}.parquet") for name in ("local", "ray"))
    assert (outcome / "lost").exists()
    pd.testing.assert_frame_equal(remote.drop(columns="process"), local.drop(columns="process"))


def test_a_worker_lives_until_it_is_lost(outcome):
    assert list(pd.read_parquet(outcome / "ray.parquet").process.factorize()[0][::3]) == [0, 0, 1, 1, 1, 1]


def test_a_workers_input_error_arrives_as_it_was_raised(outcome):
    assert (outcome / "error.txt").read_text() == "InputError: seed is negative"


def test_workers_take_a_gpu_each_when_the_cluster_has_any():
    assert worker_shares([{"CPU": 8}, {"CPU": 16, "GPU": 2}]) == [{"num_cpus": 8, "num_gpus": 1}] * 2


def test_workers_share_each_nodes_cpus():
    assert [share["num_cpus"] for share in worker_shares([{}, {"CPU": 2}, {"CPU": 8}])] == [2, 4, 4]


def test_a_missing_ray_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError, match=r"trimtab\[ray\]"):
        run_cells(repr, [0], tmp_path, ray="127.0.0.1:6379")
