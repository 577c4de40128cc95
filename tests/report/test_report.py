import csv
from dataclasses import replace

import pytest

from trimtab.vectors.vector import Vector

SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'> $\\bad{$"


def test_report_opens_offline_on_a_phone_and_keeps_text_as_text(page, fitted, tmp_path):
    samples = fitted.samples.assign(prompt=SCRIPT, positive=SCRIPT)
    hostile = replace(
        fitted, summary=fitted.summary | {"data": SCRIPT}, tables=fitted.tables | {"samples": samples}
    )
    hostile.save(tmp_path)
    page.goto((tmp_path / "report.html").as_uri())
    assert page.inner_text("h1") == "This model steers on these examples."
    assert f"{fitted.effect:+.2f}" in page.inner_text(".cards")
    assert page.locator(".cards").bounding_box()["y"] < 500
    assert page.inner_text("body").count(SCRIPT) >= 13 and page.locator("script").count() == 0
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth).length") == 6
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("window.ran") is None and not page.problems
    assert [url for url in page.requests_made if not url.startswith("data:")] == [page.url]


def test_formula_stays_text_in_the_csv_and_numbers_stay_numbers(fitted, tmp_path):
    examples = fitted.examples[:3].assign(positive=["=1+1", "\t@SUM(A1)", "fine"], gain=-1.5)
    replace(fitted, rows={"examples": examples}).save(tmp_path, "pdf")
    with (tmp_path / "examples.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["positive"] for row in rows] == ["'=1+1", "'\t@SUM(A1)", "fine"]
    assert rows[0]["gain"] == "-1.5"
    assert (tmp_path / "figures/spread.pdf").read_bytes().startswith(b"%PDF")


def test_failed_save_leaves_the_earlier_result_untouched(fitted, tmp_path, monkeypatch):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    def full_disk(*arguments):
        raise OSError("no space left")

    fitted.save(tmp_path)
    before = contents()
    monkeypatch.setattr(Vector, "save", full_disk)
    with pytest.raises(OSError, match="no space"):
        replace(fitted, summary=fitted.summary | {"layer": 0}).save(tmp_path)
    assert contents() == before


def test_notebook_shows_tables_and_figures(fitted):
    shown = fitted._repr_html_()
    assert "&lt;table&gt;" in shown and "data:image/png" in shown
