"""The figures of each kind of result, made once for the page and for files."""

from collections.abc import Callable, Iterator

import matplotlib
from matplotlib.figure import Figure

from trimtab.findings import Findings
from trimtab.report import study_figures
from trimtab.report.canvas import BLUE, GREEN, GREY, ORANGE, PURPLE, STYLE, band, canvas, log_axis, zero_line

Named = Iterator[tuple[str, Figure]]


def _by_layer(found: Findings) -> Named:
    layers = found.layers
    for name, label in (("forecast", "forecast slope (nats)"), ("slope", "slope (nats)"), ("snr", "SNR")):
        if name in layers:
            figure, axes = canvas("layer", label)
            band(axes, layers, "layer", name)
            zero_line(axes)
            axes.axvline(found.layer, color=GREEN, linestyle=":", label=f"layer {found.layer}")
            if name == "snr":
                axes.plot(layers.layer, layers.snr_null, "--", color=GREY, label="shuffled labels")
            axes.legend()
            yield name, figure
    if "capacity" in layers:
        figure, axes = canvas("layer", "alignment, capacity")
        for name, colour in (("alignment", ORANGE), ("capacity", PURPLE)):
            if name in layers:
                band(axes, layers, "layer", name, colour, name)
        axes.legend()
        yield "geometry", figure


def _fit(found: Findings) -> Named:
    unit = found.effect_unit
    figure, axes = canvas("cost (extra nats a token)", f"effect ({unit})")
    axes.axvline(found.budget, color=ORANGE, linestyle="--", label="budget")
    axes.plot(found.trials.cost, found.trials.effect, "o", color=BLUE, fillstyle="none", label="searched")
    for trial in found.trials.itertuples():
        axes.annotate(
            trial.layer, (trial.cost, trial.effect), (5, 4), textcoords="offset points", color=BLUE, size=8
        )
    axes.plot(
        [found.cost] * len(found.controls), found.controls, "_", color=GREY, markersize=12, label="controls"
    )
    errors = (
        [[found.cost - found.cost_low], [found.cost_high - found.cost]],
        [[found.effect - found.effect_low], [found.effect_high - found.effect]],
    )
    axes.errorbar(
        found.cost,
        found.effect,
        xerr=errors[0],
        yerr=errors[1],
        fmt="o",
        color=GREEN,
        label="chosen, held out",
    )
    axes.plot(0, 0, ".", color=GREY)
    axes.legend()
    yield "effect_cost", figure

    figure, axes = canvas(f"gain on one held-out example ({unit})", "examples")
    gains = found.examples.gain.dropna()
    axes.hist(
        [gains[gains < 0], gains[gains >= 0]],
        24,
        stacked=True,
        color=[ORANGE, BLUE],
        label=["wrong way", "right way"],
    )
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.legend()
    yield "spread", figure

    yield from _by_layer(found)
    if "sparsity" in found.tables:
        figure, axes = canvas("coordinates kept", f"effect ({unit})")
        band(axes, found.sparsity, "k", "effect")
        log_axis(axes, "x", found.sparsity.k)
        zero_line(axes)
        yield "sparsity", figure


def _sweep(found: Findings) -> Named:
    yield from _by_layer(found)
    figure, axes = canvas("strength", "mean propensity (nats)")
    grid = found.layers.set_index("layer").filter(like="at ")
    for layer in found.layers.nlargest(4, "slope").layer:
        axes.plot(
            [float(name[3:]) for name in grid], grid.loc[layer], "o-", markersize=3.5, label=f"layer {layer}"
        )
    axes.legend()
    yield "propensity", figure


KINDS: dict[str, Callable[[Findings], Named]] = {
    "fit": _fit,
    "diagnose": _by_layer,
    "sweep": _sweep,
    "sparsity": study_figures.sparsity,
    "signatures": study_figures.signatures,
    "superposition": study_figures.superposition,
}


def figures(found: Findings) -> dict[str, Figure]:
    with matplotlib.rc_context(STYLE):
        return dict(KINDS[found.kind](found))
