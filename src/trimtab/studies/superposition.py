"""The superposition study: what do the separation metrics track when the true feature is known?"""

from dataclasses import asdict, dataclass
from itertools import product
from typing import Any

import pandas as pd

from trimtab.errors import InputError
from trimtab.files import PathLike
from trimtab.stats import correlation, correlation_interval
from trimtab.studies.runner import run_cells
from trimtab.studies.synthetic import Cell, simulate

METRICS = ["snr", "alignment", "capacity", "capacity_early", "intrinsic_dim"]
PROPERTIES = ["coherence", "k", "recovery"]
CONFIGURATION = ["dim", "ratio", "target_coherence", "k", "support"]


@dataclass(frozen=True)
class Grid:
    """The axes of the paper's Table 4. Even seeds keep one support for a run; odd seeds draw one a sample."""

    dims: tuple[int, ...] = (512, 768, 2048, 4096, 5120)
    ratios: tuple[int, ...] = (1, 10, 100)
    coherences: tuple[float, ...] = (0.04, 0.08, 0.12, 0.18, 0.24)
    ks: tuple[int, ...] = (20, 40, 80, 120)
    gaps: tuple[float, ...] = (0.2, 0.5, 0.8, 1.2, 1.8)
    seeds: tuple[int, ...] = (0, 1, 2, 3)
    pairs: int = 400
    optimise_up_to: int = 8192
    """Dictionaries with more features than this stay random."""

    def __post_init__(self) -> None:
        least = {"dims": 2, "ratios": 1, "coherences": 0, "ks": 1, "gaps": 0, "seeds": 0}
        for name, bound in least.items():
            values = getattr(self, name)
            if not values or len(set(values)) < len(values) or not all(value >= bound for value in values):
                raise InputError(f"{name} must be one or more distinct values of at least {bound}")
        smallest = min(self.dims) * min(self.ratios)
        if max(self.ks) >= smallest:
            raise InputError(
                f"k = {max(self.ks)} needs more than the smallest dictionary's {smallest} features"
            )
        if self.pairs < 3:
            raise InputError("pairs must be at least 3")

    def cells(self) -> list[Cell]:
        """One cell for each dictionary shape and seed."""
        shared = self.coherences, self.ks, self.gaps, self.pairs
        return [
            Cell(dim, ratio, seed, *shared, optimise=dim * ratio <= self.optimise_up_to)
            for dim, ratio, seed in product(self.dims, self.ratios, self.seeds)
        ]


@dataclass(frozen=True)
class Superposition:
    """The runs and the paper's tables. A table's `support` is `pooled`, or `run` or `sample` for one mode."""

    grid: Grid
    runs: pd.DataFrame
    """One row a run: its settings, its dictionary's coherence, the metrics and the recovery."""
    intervals: pd.DataFrame
    """Table 12: support, metric, x, spearman, spearman_low, spearman_high, p."""
    within: pd.DataFrame
    """Table 13: support, metric, and ρ with recovery: pooled, median, first_quartile, third_quartile."""

    @property
    def spearman(self) -> pd.DataFrame:
        """Table 3: support, metric, coherence, k, recovery."""
        table = self.intervals.set_index(["support", "metric", "x"])["spearman"].unstack(sort=False)
        return table[PROPERTIES].rename_axis(columns=None).reset_index()

    @property
    def dictionaries(self) -> pd.DataFrame:
        """For each shape and target, the worst seed's coherence and the rows it was measured on."""
        groups = self.runs.groupby(["dim", "features", "welch_bound", "coherence_rows", "target_coherence"])
        return groups.agg({"coherence": "max", "target_reached": "all"}).reset_index()

    def summary(self) -> dict[str, Any]:
        """Everything but the runs, for JSON. `spearman[metric][x]` is Table 3."""
        by_support = {
            support: table.set_index("metric")[PROPERTIES].to_dict("index")
            for support, table in self.spearman.groupby("support")
        }
        return {
            "runs": len(self.runs),
            "grid": asdict(self.grid),
            "spearman": by_support.pop("pooled"),
            "spearman_by_support": by_support,
            "intervals": self.intervals.to_dict("records"),
            "within": self.within.to_dict("records"),
            "dictionaries": self.dictionaries.to_dict("records"),
        }


PAPER_GRID = Grid()


def superposition(folder: PathLike, *, grid: Grid = PAPER_GRID, ray: str | None = None) -> Superposition:
    """Run the grid, resuming from the cells saved in `folder`, and work out the paper's tables."""
    runs = run_cells(simulate, grid.cells(), folder, ray=ray, label="dictionaries")
    subsets = [("pooled", runs), *runs.groupby("support")]
    intervals = [
        {"support": support, "metric": metric, "x": x} | _interval(part[metric], part[x])
        for (support, part), metric, x in product(subsets, METRICS, [*PROPERTIES, "target_coherence"])
    ]
    within = [
        {"support": support, "metric": metric} | _within(part, metric)
        for (support, part), metric in product(subsets, METRICS)
    ]
    return Superposition(grid, runs, pd.DataFrame(intervals), pd.DataFrame(within))


def _interval(metric: pd.Series, x: pd.Series) -> dict[str, float]:
    estimate = correlation_interval(metric, x, "spearman")
    return estimate.named("spearman") | {"p": correlation(metric, x, "spearman").p}


def _within(runs: pd.DataFrame, metric: str) -> dict[str, float]:
    def with_recovery(part: pd.DataFrame) -> float:
        return correlation(part[metric], part["recovery"], "spearman").value

    each = pd.Series([with_recovery(part) for _, part in runs.groupby(CONFIGURATION)])
    first, median, third = each.quantile([0.25, 0.5, 0.75])
    return {"pooled": with_recovery(runs), "median": median, "first_quartile": first, "third_quartile": third}
