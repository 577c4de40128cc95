import json
import os
import subprocess
import sys

import pytest

import trimtab
from tests import toys
from trimtab.cli import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, trained_folder):
    """Runs a command line in an empty folder, with MODEL standing for the trained model."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        capsys.readouterr()
        assert main([trained_folder if word == "MODEL" else word for word in line.split()]) == status
        out, err = capsys.readouterr()
        return err if status == 2 else json.loads(out) if "--json" in line else out

    return run


def test_from_pairs_to_an_exported_vector(run, tmp_path):
    found = run("fit MODEL sentiment -o out --scorer vader --json")
    assert {
        "verdict",
        "layer",
        "relative_norm",
        "effect",
        "effect_low",
        "effect_high",
        "cost",
        "text_effect",
    } < found.keys()
    saved = json.loads((tmp_path / "out/result.json").read_text())
    assert saved["effect"] == found["effect"]
    assert {"vector.safetensors", "report.html", "examples.csv"} < set(saved["files"])
    assert run("inspect out/vector.safetensors --json")["evidence"]["verdict"] == "steerable"
    small = run("compress out/vector.safetensors --k 12 -o small.safetensors --json")
    assert small["k"] == 12 and 0 < small["cosine"] < 1
    assert small["bytes"] == (tmp_path / "small.safetensors").stat().st_size
    assert small["signs"].split()[0] in run("inspect small.safetensors")
    (sample,) = run("generate MODEL Today --vector out:3 --vector small.safetensors:-0.1 --json")["samples"]
    (same,) = run("generate MODEL Today --vector out:0 --json")["samples"]
    assert sample["steered"] != sample["unsteered"] == same["steered"]
    assert "--control-vector v.gguf" in run("export out/vector.safetensors -o v.gguf")
    assert "Today" in run("generate MODEL Today --vector v.gguf")


def test_nothing_that_steers_exits_3_and_keeps_an_earlier_result_whole(run, fitted, tmp_path):
    fitted.save("out")
    earlier = {name: (tmp_path / "out" / name).read_bytes() for name in ("vector.safetensors", "result.json")}
    pairs = trimtab.read_pairs("sentiment")
    toys.flipped(pairs, seed=0).save("mixed.jsonl")
    assert "not steerable" in run("fit MODEL mixed.jsonl -o out", 3)
    assert not (tmp_path / "out/vector.safetensors").exists()
    assert earlier == {name: (tmp_path / "out/earlier-1" / name).read_bytes() for name in earlier}


def test_diagnose_sweep_extract_and_pairs(run, tmp_path):
    found = run("diagnose MODEL sentiment -o d --json")
    assert found["verdict"] == "steerable"
    assert {"layer", "snr", "alignment", "capacity", "intrinsic_dim", "forecast"} < found["layers"][0].keys()
    rows = run("sweep MODEL sentiment --layers 1-2 --strengths -1,1 --limit 60 -o s --json")["layers"]
    assert [row["layer"] for row in rows] == [1, 2] and rows[1]["slope_low"] > 0 and rows[1]["wrong_way"] == 0
    assert (tmp_path / "d/report.html").exists() and (tmp_path / "s/report.html").exists()
    run("extract MODEL sentiment --layers 2 --relative-norm 0.25 -o v.safetensors")
    assert trimtab.Vector.load("v.safetensors").relative_norms == {2: pytest.approx(0.25)}
    assert run("pairs sentiment --model MODEL --limit 3 --json")["pairs"][0]["read"] == [".", "."]
    assert len(run("datasets --json")["datasets"]) == 38
    for line in ("diagnose MODEL sentiment", "sweep MODEL sentiment --limit 60"):
        assert "layer" in run(line)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("fit MODEL absent.csv -o out", "absent.csv"),
        ("fit MODEL one-column.csv -o out", "negative"),
        ("fit MODEL same.csv -o out", "identical"),
        ("fit MODEL sentiment --limit 8 -o out", "too few"),
        ("fit MODEL long.csv -o out", "past the context"),
        ("fit ./no/such/model sentiment -o out", "no such folder"),
        ("fit MODEL sentiment --layers 3 -o out", "layer 3 is out of range"),
        ("fit MODEL sentiment --layers two -o out", "--layers"),
        ("fit MODEL sentiment --k 49 -o out", "k = 49 is out of range"),
        ("fit MODEL sentiment --budget nan -o out", "budget"),
        ("fit MODEL sentiment --method magic -o out", "unknown method"),
        ("fit MODEL sentiment --device abacus -o out", "abacus"),
        ("fit MODEL sentiment -o same.csv", "is a file"),
        ("fit MODEL --trait glad -o out", "--opposite"),
        ("fit MODEL sentiment", "--output"),
        ("sweep MODEL sentiment --strengths 1,inf", "finite"),
        ("generate MODEL Hi --vector other.safetensors", "another model"),
        ("generate MODEL Hi --vector other.safetensors:much", "must be a number"),
        ("compress other.safetensors --k 0 -o out", "out of range"),
        ("compress other.safetensors --k 2 -o other.safetensors", "would be lost"),
        ("inspect same.csv", "not a vector file"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(run, tmp_path, ragged, line, cause):
    (tmp_path / "one-column.csv").write_text("prompt,positive\na,b\n")
    (tmp_path / "same.csv").write_text("positive,negative\nsame,same\n")
    (tmp_path / "long.csv").write_text(
        "positive,negative\n" + "".join(f"{'z ' * 300}{n},no\n" for n in range(12))
    )
    trimtab.extract(trimtab.record(toys.random_model(), ragged)).save("other.safetensors")
    (message,) = [row for row in run(line, 2).splitlines() if row and "Loading weights" not in row]
    assert cause in message
    assert not (tmp_path / "out").exists()


def test_text_is_not_read_as_markup_or_control_codes(run):
    trimtab.read_pairs([("[red]yes[/oops]\x1b[2J", "no")]).save("p.jsonl")
    assert r"[red]yes[/oops]\x1b[2J" in run("pairs p.jsonl")


def test_text_that_the_terminal_cannot_hold_is_escaped(tmp_path):
    trimtab.read_pairs([("日 good", "日 bad")]).save(tmp_path / "p.jsonl")
    command = [sys.executable, "-m", "trimtab", "pairs", tmp_path / "p.jsonl"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0 and rb"\u65e5 good" in done.stdout


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["pairs", "sentiment"]])
def test_help_and_pairs_answer_without_torch(arguments):
    code = f"import sys, trimtab.cli; sys.exit(trimtab.cli.main({arguments}) or 'torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0
