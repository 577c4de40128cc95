"""The examples in the docs run, with the toy model standing in for the real ones."""

import re
import shlex
from pathlib import Path

import pytest

import trimtab
from trimtab.cli import main

ROOT = Path(__file__).parents[1]
MODELS = re.compile(r"openai-community/(gpt2|openai-gpt)|HuggingFaceTB/[\w.-]+")


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/reference.md"])
def test_examples_run(page, trained_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = (f"{pair.positive},{pair.negative},{pair.group}\n" for pair in trimtab.read_pairs("sentiment"))
    Path("pairs.csv").write_text("positive,negative,group\n" + "".join(rows))
    text, names = MODELS.sub(trained_folder, (ROOT / page).read_text("utf-8")), {}
    blocks = re.findall(r"```(sh|python)\n(.*?)```", text, re.DOTALL)
    assert blocks
    for language, code in blocks:
        if language == "python":
            exec(code, names)
        for line in re.findall(r"^trimtab (.*)", code, re.MULTILINE):
            assert main(shlex.split(line, comments=True)) in ((0, 3) if "--trait" in line else (0,))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
