import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from trimtab.errors import InputError
from trimtab.files import to_json
from trimtab.studies.correlations import analyse


@pytest.fixture(scope="module")
def cells():
    """The slope peaks at layer 2. The forecast is exact, capacity knows only the layer, alignment the set."""
    rng = np.random.default_rng(0)
    index = pd.MultiIndex.from_product([["a", "b"], range(6), range(4)], names=["model", "dataset", "layer"])
    cells = index.to_frame(index=False)
    slope = (1 + cells.dataset) * cells.layer.map({0: 0.1, 1: 0.5, 2: 1.0, 3: 0.25})
    signal, noise = slope + rng.uniform(size=48), rng.uniform(1, 2, 48)
    return cells.assign(
        family=np.where(cells.dataset < 3, "persona", "safety"),
        slope=slope,
        forecast=slope,
        signal=signal,
        noise=noise,
        snr=signal / noise,
        alignment=cells.dataset,
        capacity=cells.layer,
        intrinsic_dim=rng.normal(size=48),
        dataset=cells.dataset.map("set-{}".format),
    )


@pytest.fixture(scope="module")
def tables(cells):
    return analyse(cells)


def test_correlations_are_given_for_each_model_and_pooled(cells, tables):
    table = tables["correlations"].set_index(["model", "predictor"])
    for model, part in [("a", cells[cells.model == "a"]), ("pooled", cells)]:
        row = table.loc[model, "snr"]
        assert (row.spearman, row.spearman_p) == pytest.approx(tuple(stats.spearmanr(part.snr, part.slope)))
        assert row.pearson_low < row.pearson < row.pearson_high
        assert row.pearson_dataset_low < row.pearson < row.pearson_dataset_high


def test_a_control_removes_a_predictor_that_knows_nothing_else(tables):
    pearson = tables["partial"].set_index(["model", "control", "predictor"]).pearson
    assert np.isnan([pearson["a", "layer", "capacity"], pearson["a", "dataset", "alignment"]]).all()
    assert pearson["a", "layer", "alignment"] > 0.5


def test_families_and_the_ablation_use_their_own_cells(cells, tables):
    part = cells[cells.family == "safety"]
    for name, predictor, column in [("families", "snr", "snr"), ("ablation", "denominator", "noise")]:
        pearson = tables[name].set_index(["model", "family", "predictor"]).pearson
        assert pearson["pooled", "safety", predictor] == pytest.approx(part[column].corr(part.slope))


def test_peaks_name_the_layers_of_the_best_slope_and_correlation(cells, tables):
    by_layer = {
        layer: part.snr.corr(part.slope) for layer, part in cells[cells.model == "a"].groupby("layer")
    }
    row = tables["peaks"].set_index("model").loc["a"]
    assert (row.slope, row.snr) == (2, max(by_layer, key=by_layer.get))


def test_choice_is_the_share_of_the_best_slope(tables):
    share = tables["choice"].set_index(["model", "predictor"]).share
    assert (share["pooled", "forecast"], share["pooled", "capacity"]) == pytest.approx((1, 0.25))


def test_one_data_set_with_gaps_gives_nan_only_where_it_must(cells):
    tables = analyse(cells[:4].assign(capacity=np.nan, snr=[np.inf, 2, 3, 1]))
    rows = tables["correlations"].set_index(["model", "predictor"])
    assert rows.cells["a", "snr"] == 3 and rows.spearman["a", "snr"] == pytest.approx(1)
    assert rows.pearson_dataset_low.isna().all()
    assert json.loads(to_json(tables))["peaks"][0]["snr"] is None


def test_a_model_that_never_steers_has_no_share(cells):
    assert analyse(cells[:4].assign(slope=0.0))["choice"].share.isna().all()


def test_a_missing_column_is_named(cells):
    with pytest.raises(InputError, match="forecast"):
        analyse(cells.drop(columns="forecast"))
