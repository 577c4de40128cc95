import pytest

import trimtab

serving = pytest.importorskip("tests.serve.running").serving

SCRIPT = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def test_playground_streams_both_answers_and_keeps_text_as_text(page, trained, fitted, monkeypatch):
    from playwright.sync_api import expect

    from trimtab.serve import answer

    decode = answer.decode
    monkeypatch.setattr(answer, "decode", lambda *arguments: SCRIPT + decode(*arguments))
    (row,) = trimtab.generate(
        trained, SCRIPT, fitted.vector, -3, format="chat", tokens=10, seed=4
    ).itertuples()
    with serving(trained, {SCRIPT: fitted.vector}) as running:
        page.goto(running.url)
        expect(page.locator(".vector b")).to_have_text(SCRIPT)
        expect(page.locator(".vector .note")).to_contain_text("measured range")
        for field, value in {"#prompt": SCRIPT, "#tokens": "10", "#seed": "4", ".vector input": "-3"}.items():
            page.fill(field, value)
        page.click("button")
        expect(page.locator("#unsteered")).to_have_text(SCRIPT + row.unsteered)
        expect(page.locator("#steered")).to_have_text(SCRIPT + row.steered)
    assert page.evaluate("window.ran") is None and not page.problems
    assert all(url.startswith(running.url) for url in page.requests_made)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
