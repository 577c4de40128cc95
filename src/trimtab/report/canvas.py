"""The look that every figure shares."""

from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

BLUE, ORANGE, GREEN, PURPLE, GREY = "#1f6fb2", "#d9730d", "#2b8a5e", "#8e4fa8", "#7a828c"
FAMILY_COLOURS = {"top": BLUE, "sign": ORANGE, "random": GREY, "distilled": GREEN}
STYLE: dict[Any, Any] = {
    "font.size": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "text.parse_math": False,  # names come from users
    "axes.formatter.use_mathtext": False,
}


def canvas(x: str, y: str) -> tuple[Figure, Any]:
    figure = Figure(figsize=(5.2, 3.3), layout="constrained")
    axes = figure.subplots()
    axes.set(xlabel=x, ylabel=y)
    if x == "layer":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure, axes


def band(axes: Any, table: Any, x: str, name: str, colour: str = BLUE, label: str | None = None) -> None:
    """A column as a line, with its interval where the table has one."""
    axes.plot(table[x], table[name], "o-", color=colour, markersize=3.5, label=label)
    if f"{name}_low" in table:
        axes.fill_between(
            table[x], table[f"{name}_low"], table[f"{name}_high"], color=colour, alpha=0.15, lw=0
        )


def zero_line(axes: Any) -> None:
    axes.axhline(0, color=GREY, linewidth=0.8)


def log_axis(axes: Any, which: str, ticks: Any) -> None:
    """A logarithmic axis with plain numbers at these ticks."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_ticks(sorted(set(ticks)), [f"{tick:g}" for tick in sorted(set(ticks))])
    axis.set_ticks([], minor=True)
