"""The shape of two classes of activations. Inputs are [layer, row, dim]; results are [layer]."""

from torch import Tensor

from trimtab.geometry.dimension import intrinsic_dim
from trimtab.geometry.manifold import REAL_MODELS, CapacitySettings, capacity
from trimtab.geometry.resampling import uncertainty
from trimtab.geometry.separation import alignment, noise, signal, snr

__all__ = [
    "CapacitySettings",
    "alignment",
    "capacity",
    "intrinsic_dim",
    "noise",
    "signal",
    "signatures",
    "snr",
    "uncertainty",
]


def signatures(
    positive: Tensor,
    negative: Tensor,
    *,
    paired: bool = True,
    seed: int = 0,
    settings: CapacitySettings = REAL_MODELS,
) -> dict[str, Tensor]:
    """Every metric by name. Unpaired classes have no differences, so no alignment or intrinsic dimension."""
    top, bottom = signal(positive, negative), noise(positive, negative)
    metrics = {"snr": top / bottom, "signal": top, "noise": bottom}
    if paired:
        metrics["alignment"] = alignment(positive, negative)
        metrics["intrinsic_dim"] = intrinsic_dim(positive, negative)
    return metrics | {"capacity": capacity(positive, negative, seed=seed, settings=settings)}
