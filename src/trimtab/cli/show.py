"""Results in a terminal. Users' and models' text is never read as markup or control codes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from trimtab.files import plain
from trimtab.report.words import as_cell

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _print(renderable: Any, **options: Any) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 140
    console.print(renderable, **options)


def _text(value: Any) -> str:
    return CONTROL.sub(lambda found: repr(found[0])[1:-1], as_cell(value))


def line(text: str = "", style: str | None = None) -> None:
    _print(_text(text), style=style, soft_wrap=True)


def table(rows: Any, columns: Iterable[str] | None = None, lines: bool = False) -> None:
    """Rows or a DataFrame. A column's bounds share one cell with it."""
    from rich import box
    from rich.table import Table

    records: Sequence[Mapping[str, Any]] = plain(rows)
    present = list(dict.fromkeys(name for record in records for name in record))
    names = [name for name in columns or present if name in present and not name.endswith(("_low", "_high"))]
    grid = Table(box=box.HORIZONTALS if lines else box.SIMPLE_HEAD, show_lines=lines, pad_edge=False)
    for name in names:
        grid.add_column(name.replace("_", " "), overflow="fold")
    for record in records:
        grid.add_row(*(_text(bounded(record, name)) for name in names))
    _print(grid)


def bounded(record: Mapping[str, Any], name: str) -> str:
    """A value, with its 95% interval if it has one."""
    value = as_cell(record.get(name))
    if f"{name}_low" not in record:
        return value
    return f"{value} [{as_cell(record[f'{name}_low'])}, {as_cell(record[f'{name}_high'])}]"


def facts(record: Mapping[str, Any]) -> None:
    """Names and values, one a line."""
    names = [
        name for name, value in record.items() if value is not None and not name.endswith(("_low", "_high"))
    ]
    width = max(map(len, names), default=0)
    for name in names:
        line(f"  {name.replace('_', ' '):{width}}  {bounded(record, name)}")


def verdict(summary: Mapping[str, Any]) -> None:
    colour = {"steerable": "green", "weak": "yellow"}.get(summary["verdict"], "red")
    line(summary["verdict"] or "no forecast", f"bold {colour}")
    line(summary["reason"])


def fitted(result: Any, folder: Any) -> None:
    found = result.summary
    verdict(found)
    line()
    shown = {
        "setting": f"layer {result.layer}, relative norm {as_cell(result.relative_norm)} ({result.method})",
        "effect": f"{bounded(found, 'effect')} {result.effect_unit}",
        "wrong way": f"{result.wrong_way:.0%} of {len(result.examples):,} held-out examples",
        "controls": f"{as_cell(min(result.controls))} to {as_cell(max(result.controls))} at equal KL",
        "cost": f"{bounded(found, 'cost')} nats a token (budget {result.budget:g}); KL {as_cell(result.kl)}",
    }
    if "text_effect" in found:
        shown["text effect"] = f"{bounded(found, 'text_effect')} by {result.scorer}"
    if asked := found.get("prompting"):
        names = [name for name in ("effect", "text_effect", "cost") if name in asked]
        shown["prompting"] = "; ".join(f"{name.replace('_', ' ')} {bounded(asked, name)}" for name in names)
    if export := found.get("all_positions"):
        shown["for export"] = (
            f"{export['verdict']} at all positions, at strength {as_cell(export['strength'])}"
        )
    facts(shown)
    table(result.samples[:3], lines=True)
    line(f"Wrote {'vector.safetensors, ' * bool(result.vector)}report.html and result.json to {folder}")
