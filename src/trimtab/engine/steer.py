"""Steering the user's own model, around its ordinary `generate` or forward pass."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from trimtab.engine.edits import Steering, condition, on_prompt
from trimtab.engine.plain import tapped
from trimtab.errors import InputError
from trimtab.models.anatomy import CACHE_NAMES, Anatomy
from trimtab.models.model import Model
from trimtab.vectors.vector import Vector


@contextmanager
def steer(
    hf_model: Any,
    vector: Vector | Sequence[Vector],
    strength: float | Sequence[float] = 1.0,
    *,
    mode: str = "add",
    positions: str | None = None,
    prompt_lengths: int | Sequence[int] | Tensor | None = None,
) -> Iterator[None]:
    """Apply vectors inside the block, with one strength or one each, and leave the model as it was after.

    `mode` "add" adds strength x vector; "remove" takes away that share of the component along it; "cap"
    limits that component to strength x its length. A bare forward pass cannot tell where a response
    starts, so `response` positions then need `prompt_lengths`: tokens in each row's prompt, less padding.
    """
    anatomy = hf_model.anatomy if isinstance(hf_model, Model) else Anatomy.of(hf_model)
    anatomy.check(*([vector] if isinstance(vector, Vector) else vector))
    edits = condition(vector, strength, mode, positions)
    early, late = Steering([on_prompt(edits)]), Steering([edits])
    response = _Response(prompt_lengths)
    everywhere = edits == on_prompt(edits)

    def tap(layer: int, hidden: Tensor) -> Tensor:
        flat = hidden.reshape(1, -1, hidden.shape[-1])
        steered = late.apply(layer, flat).view_as(hidden)
        mask = None if everywhere else response.mask(hidden)
        return (
            steered if mask is None else torch.where(mask, steered, early.apply(layer, flat).view_as(hidden))
        )

    with ExitStack() as stack:
        stack.enter_context(tapped(anatomy, tap, late.layers))
        if not everywhere:
            for module in anatomy.enclosing:
                stack.enter_context(module.register_forward_pre_hook(response.observe, with_kwargs=True))
            stack.enter_context(_wrapped(anatomy.lm, "generate", response.around))
        yield


class _Response:
    """Works out which positions of each forward pass belong to the response."""

    def __init__(self, prompt_lengths: int | Sequence[int] | Tensor | None) -> None:
        self._lengths = None if prompt_lengths is None else torch.as_tensor(prompt_lengths).reshape(-1, 1)
        self._generating_from: int | None = None
        self._padding: Tensor | None = None
        self._past = 0

    def around(self, generate: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(generate)
        def generate_steered(*args: Any, **kwargs: Any) -> Any:
            given = [*args[:1], *map(kwargs.get, ("attention_mask", "inputs_embeds", "input_ids", "inputs"))]
            self._generating_from = max((t.shape[1] for t in given if t is not None), default=1)
            try:
                return generate(*args, **kwargs)
            finally:
                self._generating_from = None

        return generate_steered

    def observe(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        mask = kwargs.get("attention_mask")
        if mask is None or (isinstance(mask, Tensor) and mask.ndim == 2):
            self._padding = mask
        cache = next((kwargs[name] for name in CACHE_NAMES[:2] if kwargs.get(name) is not None), None)
        self._past = 0 if cache is None else int(cache.get_seq_length())

    def mask(self, hidden: Tensor) -> Tensor | None:
        """[row, token, 1], or None where every position is steered."""
        rows, length = hidden.shape[:2]
        if self._generating_from is not None and length == 1:
            return None
        counts = torch.arange(self._past + 1, self._past + length + 1, device=hidden.device)[None]
        if self._generating_from is not None:
            return (counts >= self._generating_from)[..., None]
        if self._lengths is None:
            raise InputError(
                "a bare forward pass does not show where the response starts: "
                'pass prompt_lengths= or positions="all" to steer()'
            )
        if len(self._lengths) not in (1, rows):
            raise InputError(f"prompt_lengths has {len(self._lengths)} entries for a batch of {rows}")
        if self._padding is not None:
            counts = self._padding.to(hidden.device).cumsum(1)[:, -length:]
        return (counts >= self._lengths.to(hidden.device))[..., None]


@contextmanager
def _wrapped(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> Iterator[None]:
    own = vars(owner).get(name)
    setattr(owner, name, wrapper(getattr(owner, name)))
    try:
        yield
    finally:
        delattr(owner, name) if own is None else setattr(owner, name, own)
