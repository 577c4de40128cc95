"""Norm-matched sparse forms of a dense direction."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from trimtab.errors import InputError, choose


def top(values: Tensor, k: int, seed: int) -> Tensor:
    """The k largest coordinates."""
    return _keep(values, strongest(values, k))


def sign(values: Tensor, k: int, seed: int) -> Tensor:
    """The signs of the k largest coordinates."""
    return top(values, k, seed).sign()


def random(values: Tensor, k: int, seed: int) -> Tensor:
    """k coordinates drawn at random."""
    return _keep(values, torch.from_numpy(np.random.default_rng([seed, k]).permutation(len(values))[:k]))


FAMILIES: dict[str, Callable[[Tensor, int, int], Tensor]] = {"top": top, "sign": sign, "random": random}


def sparsify(values: Tensor, k: int, family: str, seed: int = 0) -> Tensor:
    """A k-coordinate direction as long as `values`."""
    check_k(k, len(values))
    sparse = choose("sparse family", family, FAMILIES)(values, k, seed)
    return torch.nn.functional.normalize(sparse, dim=0) * values.norm()


def check_k(k: int, width: int) -> None:
    if not 1 <= k <= width:
        raise InputError(f"k = {k} is out of range: the vector has 1 to {width} coordinates")


def strongest(values: Tensor, k: int) -> Tensor:
    """The indices of the k largest magnitudes, largest first."""
    return values.abs().argsort(descending=True, stable=True)[:k]


def energy_curve(values: Tensor) -> Tensor:
    """The share of ‖v‖² in the 1, 2, ... largest coordinates."""
    energy = values.double().square().sort(descending=True).values.cumsum(-1)
    return energy / energy[..., -1:]


def cosine(a: Tensor, b: Tensor) -> float:
    return float(torch.cosine_similarity(a.flatten(), b.flatten(), dim=0))


def _keep(values: Tensor, indices: Tensor) -> Tensor:
    return torch.zeros_like(values).index_copy(0, indices, values[indices])
