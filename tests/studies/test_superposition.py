import json
from dataclasses import replace

import pandas as pd
import pytest
from scipy import stats

from trimtab.errors import InputError
from trimtab.files import to_json
from trimtab.studies.superposition import Grid, superposition
from trimtab.studies.synthetic import simulate

GRID = Grid(
    dims=(64,), ratios=(1, 10), coherences=(0.05, 0.9), ks=(4, 24), seeds=(0, 1), pairs=40, optimise_up_to=64
)


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    return superposition(tmp_path_factory.mktemp("study"), grid=GRID)


def test_the_default_grid_has_the_papers_6000_runs():
    assert sum(len(cell.coherences) * len(cell.ks) * len(cell.gaps) for cell in Grid().cells()) == 6000


def test_snr_tracks_recovery_and_falls_with_k(result):
    spearman = result.summary()["spearman"]
    assert len(result.runs) == 80
    assert spearman["snr"]["recovery"] > 0.5 and spearman["snr"]["k"] < 0


def test_the_summary_holds_each_support_mode_and_both_pooled(result):
    summary = json.loads(to_json(result.summary()))
    assert summary["spearman"].keys() == {"snr", "alignment", "capacity", "capacity_early", "intrinsic_dim"}
    even = result.runs[result.runs.seed == 0]
    for table, runs in [(summary["spearman"], result.runs), (summary["spearman_by_support"]["run"], even)]:
        expected = {x: stats.spearmanr(runs.capacity, runs[x])[0] for x in ("coherence", "k", "recovery")}
        assert table["capacity"] == pytest.approx(expected)


def test_the_median_is_over_configurations(result):
    groups = result.runs.groupby(["ratio", "target_coherence", "k", "support"])
    each = pd.Series([stats.spearmanr(runs.snr, runs.recovery)[0] for _, runs in groups])
    assert result.within.set_index(["support", "metric"])["median"]["pooled", "snr"] == pytest.approx(
        each.median()
    )


def test_one_support_for_a_run_confines_it_to_k_plus_one_dimensions(result):
    dims = result.runs[result.runs.k == 4].groupby("support").intrinsic_dim.mean()
    assert dims["run"] == pytest.approx(5, abs=1) and dims["sample"] > 8


def test_the_early_stop_overstates_capacity_on_the_same_probes(result):
    assert (result.runs.capacity_early / result.runs.capacity).min() > 0.999
    assert (result.runs.capacity_early / result.runs.capacity).max() > 1.1


def test_noise_is_that_of_the_coefficients(result):
    runs = result.runs[result.runs.support == "run"]
    assert (runs.noise / (2 * (runs.k + 1) * 2**2)).mean() == pytest.approx(1, abs=0.05)


def test_a_target_counts_as_reached_only_on_a_whole_dictionary(result):
    table = result.dictionaries
    assert list(table.target_reached) == list(table.features == 64)
    assert list(table.coherence_rows == table.features) == list(table.features == 64)


def test_a_cell_depends_on_its_settings_alone(result):
    cell = GRID.cells()[-1]
    pd.testing.assert_frame_equal(simulate(cell), result.runs[-20:].reset_index(drop=True))


@pytest.mark.parametrize(
    "change", [{"ks": (64,)}, {"gaps": ()}, {"seeds": (0, 0)}, {"ratios": (0,)}, {"pairs": 2}]
)
def test_an_impossible_grid_is_refused(change):
    with pytest.raises(InputError):
        replace(GRID, **change)
