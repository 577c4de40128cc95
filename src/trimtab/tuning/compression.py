"""The k-coordinate form of a vector, in any family."""

from collections.abc import Callable
from functools import cache, partial

from torch import Tensor

from trimtab.data import fitting_prompts, neutral_prompts
from trimtab.errors import InputError, choose
from trimtab.measure.cost import FreeText
from trimtab.measure.probe import Probe
from trimtab.models.model import Model
from trimtab.models.text import choose_format
from trimtab.tuning.distil import Distiller
from trimtab.vectors import sparsify
from trimtab.vectors.vector import Vector

DEFAULT = "distilled"
FAMILIES = dict.fromkeys([DEFAULT, *sparsify.FAMILIES])


def sparse_forms(dense: Vector, family: str, model: Model | None, seed: int = 0) -> Callable[[int], Vector]:
    """A function from k to the sparse vector. Only "distilled" needs the model."""
    choose("sparse family", family, FAMILIES)
    if not all(values.any() for values in dense.directions.values()):
        raise InputError("a layer of the vector is all zeros, so it has no sparse form")
    makers: dict[int, Callable[[int], Tensor]]
    if family == DEFAULT:
        assert model
        model.anatomy.check(dense)
        format = choose_format(model, dense.format)
        text = FreeText(model, fitting_prompts(format), format, seed=seed)
        probes = Probe.over(text, dense.positions, tokens=text.sampling.tokens)
        makers = {layer: Distiller(dense[layer], probes, seed).signs for layer in dense.layers}
    else:
        makers = {
            n: partial(sparsify.sparsify, v, family=family, seed=seed) for n, v in dense.directions.items()
        }

    def form(k: int) -> Vector:
        sparsify.check_k(k, dense.model.width)
        directions = {layer: make(k) for layer, make in makers.items()}
        return dense.with_directions(directions, method=f"{dense.method}, {family}-{k}")

    return cache(form)


def check_request(dense: Vector, k: int | None, share: float | None) -> None:
    if (k is None) == (share is None):
        raise InputError("give either k or a share of the effect to keep")
    if k is not None:
        sparsify.check_k(k, dense.model.width)
    if share is not None and not 0 < share <= 1:
        raise InputError(f"the share of the effect to keep must be above 0 and at most 1, not {share}")


def needs_model(family: str, share: float | None) -> bool:
    return family == DEFAULT or share is not None


def named_model(dense: Vector) -> str:
    if dense.model.depth is None:
        raise InputError("a vector from another tool does not name its model: give one (--model)")
    return dense.model.name


def smallest_keeping(dense: Vector, share: float, family: str, model: Model, seed: int = 0) -> Vector:
    """About the fewest coordinates that do this share of what the dense vector does to neutral text."""
    model.anatomy.check(dense)
    form, format = sparse_forms(dense, family, model, seed), choose_format(model, dense.format)
    text = FreeText(model, neutral_prompts(format), format, samples=1, seed=seed)
    (probe,) = Probe.over(text, dense.positions, lines=len(text.prompts))
    low, high, width = 0, min(12, model.width), model.width
    while (kept := probe.share(form(high), of=dense)) < share - 1e-4:
        if high == width:
            raise InputError(
                f'"{family}" keeps only {kept:.0%} of the effect with every coordinate: try "top"'
            )
        low, high = high, min(4 * high, width)
    while high - low > max(1, high // 8):
        middle = (low + high) // 2
        low, high = (low, middle) if probe.share(form(middle), of=dense) >= share else (middle, high)
    return form(high)
