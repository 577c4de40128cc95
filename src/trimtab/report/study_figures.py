"""The papers' figures."""

from collections.abc import Iterator

from matplotlib.figure import Figure
from matplotlib.ticker import FormatStrFormatter

from trimtab.findings import Findings
from trimtab.report.canvas import BLUE, FAMILY_COLOURS, GREY, ORANGE, band, canvas, log_axis, zero_line


def sparsity(found: Findings) -> Iterator[tuple[str, Figure]]:
    figure, axes = canvas("layer", "contrast / residual norm")
    band(axes, found.contrast, "layer", "contrast", label="at the last token")
    if "contrast_without_period" in found.contrast:
        band(axes, found.contrast, "layer", "contrast_without_period", ORANGE, "without the period")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(FormatStrFormatter("%g"))
    axes.set_yticks([], minor=True)
    axes.legend()
    yield "figure1_contrast", figure

    for name, label in (("effect", "text effect"), ("cost", "cost (extra nats a token)")):
        figure, axes = canvas("relative norm", label)
        for layer, part in found.grid.groupby("layer"):
            axes.errorbar(
                part.relative_norm,
                part[name],
                part[f"{name}_error"],
                marker="o",
                ms=3.5,
                label=f"layer {layer}",
            )
        log_axis(axes, "x", found.grid.relative_norm)
        axes.legend(ncols=2)
        yield f"figure2_{name}", figure

    for layer, table in found.table1.groupby("layer", sort=False):
        figure, axes = canvas("coordinates kept", f"text effect at layer {layer}")
        for family, part in table.groupby("family", sort=False):
            bounded = part.assign(
                effect_low=part.effect - part.effect_error, effect_high=part.effect + part.effect_error
            )
            band(axes, bounded, "k", "effect", FAMILY_COLOURS[family], family)
        log_axis(axes, "x", table[table.family == "top"].k)
        zero_line(axes)
        axes.legend()
        yield f"figure3_layer{layer}", figure

    figure, axes = canvas("cosine with the dense vector", "share of the effect retained")
    axes.plot([0, 1], [0, 1], "--", color=GREY, linewidth=1)
    for family, part in found.variants.groupby("family", sort=False):
        axes.scatter(part.cosine, part.retained, 16, FAMILY_COLOURS[family], label=family, alpha=0.8)
    axes.legend(title=f"r = {found.cosine_rule['r']:.2f}")
    yield "figure4_cosine", figure

    figure, axes = canvas("largest coordinates", "share of the energy")
    for layer, part in found.energy[found.energy.layer.isin(found.grid.layer)].groupby("layer"):
        axes.plot(part.k, part.energy, label=f"layer {layer}")
    log_axis(axes, "x", found.energy.k)
    axes.legend()
    yield "figure5_energy", figure

    figure, axes = canvas("layer", "layer")
    image = axes.imshow(
        found.overlap.pivot(index="layer", columns="other", values="overlap"),
        origin="lower",
        cmap="Blues",
        vmin=0,
    )
    axes.grid(False)
    figure.colorbar(image, label="share of the top 16 in common")
    yield "figure5_overlap", figure


def signatures(found: Findings) -> Iterator[tuple[str, Figure]]:
    pooled = found.correlations[found.correlations.model == "pooled"].set_index("predictor").pearson
    for name, label in (("snr", "SNR"), ("forecast", "forecast slope (nats)")):
        figure, axes = canvas(label, "measured slope (nats)")
        for family, part in found.cells.groupby("family"):
            axes.scatter(part[name], part.slope, 10, label=family, alpha=0.7)
        axes.legend(title=f"r = {pooled[name]:.2f}")
        yield f"figure1_{name}", figure


def superposition(found: Findings) -> Iterator[tuple[str, Figure]]:
    runs = found.rows["runs"]
    for name, label in (("snr", "SNR"), ("capacity", "capacity")):
        figure, axes = canvas(label, "recovery of the true feature")
        for (support, part), colour in zip(runs.groupby("support"), (BLUE, ORANGE), strict=False):
            axes.scatter(
                part[name], part.recovery, 4, colour, label=f"a support for each {support}", alpha=0.4, lw=0
            )
        axes.legend(title=f"ρ = {found.spearman[name]['recovery']:.2f}", markerscale=3)
        yield f"recovery_{name}", figure
