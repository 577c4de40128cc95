import json

import numpy as np
import pytest

import trimtab
from tests import toys
from trimtab.cli import main
from trimtab.data import Pairs, neutral_prompts
from trimtab.studies import signatures, sparsity
from trimtab.studies.source import Source

SMALL = {"relative_norms": [0.1, 0.2], "prompts": neutral_prompts("plain")[:6], "limit": 60, "budget": 2}


def test_sparsity_study_writes_everything_and_resumes(trained_folder, tmp_path, monkeypatch):
    result = trimtab.study_sparsity(tmp_path, trained_folder, **SMALL)
    assert set(result.table1.family) == {"top", "sign", "random", "distilled"}
    assert len(result.chosen) == 2 and result.cosine_rule["r"] > 0.3
    rows = [json.loads(line) for line in (tmp_path / "generations.jsonl").read_text("utf-8").split("\n")[:-1]]
    assert len(rows) == result.generation_count
    cell = result.grid.iloc[-1]
    own = [
        r
        for r in rows
        if (r["stage"], r["layer"], r["relative_norm"]) == ("grid", cell.layer, cell.relative_norm)
    ]
    up, down = (np.mean([r["score"] for r in own if r["sign"] == sign]) for sign in (1, -1))
    assert cell.effect == pytest.approx(up - down)
    assert {path.name[:7] for path in (tmp_path / "figures").iterdir()} == {f"figure{n}" for n in range(1, 6)}
    assert trimtab.Vector.load(tmp_path / "vectors/layer-2.safetensors").layer == 2

    monkeypatch.delattr(sparsity, "sample")
    assert trimtab.study_sparsity(tmp_path, trained_folder, **SMALL).table1.equals(result.table1)
    with pytest.raises(NameError):  # other settings must sample again
        trimtab.study_sparsity(tmp_path, trained_folder, **SMALL, seed=1)


def test_signatures_study_runs_the_papers_families(tmp_path, capsys):
    folders = [str(tmp_path / family) for family in ("qwen3", "gemma3_text", "gemma3", "llama")]
    for folder in folders:
        model = toys.random_model(folder.rsplit("/", 1)[1])
        model.hf_model.save_pretrained(folder)
        model.tokenizer.save_pretrained(folder)
    data = ["--data", "sentiment,weather", "--data", "animals", "--train", "24", "--test", "12"]
    assert (
        main(
            [
                "study",
                "signatures",
                "--model",
                ",".join(folders),
                *data,
                "-o",
                str(tmp_path / "out"),
                "--json",
            ]
        )
        == 0
    )
    result = json.loads(capsys.readouterr().out)
    assert (result["train"], result["test"], result["positions"]) == (24, 12, "response")
    rows = result["correlations"]
    assert {row["model"] for row in rows} == {*folders, "pooled"}
    assert {row["predictor"] for row in rows} == {"snr", "alignment", "capacity", "intrinsic_dim", "forecast"}
    assert (tmp_path / "out/figures/figure1_snr.png").exists()


def test_forecast_of_a_pair_uses_a_vector_made_without_it(model):
    train = trimtab.read_pairs("sentiment")[:120:10]
    cell = signatures.Cell(Source(""), "", train, train, None, "response", 0, len(train))
    expected = []
    for pair in train:
        others = trimtab.record(model, Pairs(tuple(p for p in train if p.group != pair.group)))
        expected.append(trimtab.forecast(model, trimtab.extract(others), Pairs((pair,))).forecast)
    ours = signatures.cross_fitted_forecast(model, trimtab.record(model, train), cell)
    np.testing.assert_allclose(ours, np.mean(expected, 0), atol=1e-4)


def test_the_forecast_uses_every_training_pair_unless_capped(trained_folder, tmp_path):
    def cells(**options):
        options |= {"data": ["sentiment"], "train": 48, "test": 8}
        return trimtab.study_signatures(tmp_path, [trained_folder], **options).cells

    default, every, few = cells(), cells(forecast_pairs=48), cells(forecast_pairs=16)
    assert default.equals(every)
    assert few.slope.equals(every.slope) and not few.forecast.equals(every.forecast)
    with pytest.raises(trimtab.InputError, match="forecast_pairs"):
        cells(forecast_pairs=0)


def test_superposition_command_writes_table_3(tmp_path, capsys):
    grid = ["--dims", "32", "--ratios", "2", "--coherences", "0.2,0.4", "--ks", "4,16", "--seeds", "0,1"]
    assert main(["study", "superposition", *grid, "-o", str(tmp_path)]) == 0
    assert json.loads((tmp_path / "result.json").read_text())["spearman"]["snr"]["recovery"] > 0.5
    assert "intrinsic_dim" in capsys.readouterr().out
