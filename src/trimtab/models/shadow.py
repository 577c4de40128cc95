"""A model taken apart: its embedding, blocks and head, callable one at a time with our own attention.

The parts are transformers' own modules, copied without their weights, so no architecture is written
twice and the user's model is never touched.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from trimtab.models.anatomy import Anatomy, hidden_of
from trimtab.models.kernels import faster_forward

ATTENTION = "trimtab"


@dataclass(frozen=True)
class Scoring:
    """How a layer turns query-key products into weights."""

    scale: float | None
    window: int | None = None
    softcap: float | None = None
    sinks: Tensor | None = None


# (query, key, value), each [row, token, head, dim] -> the same shape as the query
Attend = Callable[[Tensor, Tensor, Tensor, Scoring], Tensor]


class Arguments(NamedTuple):
    """What the model passes to a block besides the residual stream."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **kw: Any
) -> tuple[Tensor, None]:
    return module.trimtab_attend(
        query, key, value, kw.get("scaling"), kw.get("softcap"), kw.get("s_aux")
    ), None


AttentionInterface.register(ATTENTION, _attention)


class _Slot(nn.Module):
    """Stands where a block or the head was, and answers to its attributes."""

    def __init__(self, original: nn.Module, forward: Callable[..., Any]) -> None:
        super().__init__()
        self.__dict__.update(original=original, forward=forward)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__dict__["original"], name)


class _Embedded(Exception):
    """Ends the model's forward pass once every block's arguments are known."""


class Shadow:
    """One caller's view of a model. It shares the weights, and is not for use from two threads."""

    def __init__(self, anatomy: Anatomy) -> None:
        self.depth = len(anatomy.blocks)
        self.device = anatomy.device
        self._windows = anatomy.windows
        self._configs: dict[int, Any] = {}
        self._shell = self._copy(anatomy.lm)
        parts = Anatomy(self._shell, anatomy.blocks_name)
        self._blocks, self._head = list(parts.blocks), parts.head
        for layer, block in enumerate(self._blocks):
            parts.blocks[layer] = _Slot(
                block, lambda hidden, *a, **k: self._at_block(hidden, Arguments(a, k))
            )
        self._shell.set_output_embeddings(_Slot(self._head, lambda features: self._project(features)))
        for module in parts.enclosing:  # packed tokens have no padding to warn of
            vars(module)["warn_if_padding_and_no_attention_mask"] = partial(_return, None)
        self._at_block: Callable[[Tensor, Arguments], Any]
        self._project: Callable[[Tensor], Tensor]
        self._running: list[tuple[int, Attend]] = []
        # GPT-1's blocks return a list, and its attention is its own
        self._wrap = (lambda hidden: [hidden]) if anatomy.config.model_type == "openai-gpt" else (lambda h: h)

    def _copy(self, module: Any) -> Any:
        twin = object.__new__(type(module))
        state = twin.__dict__
        state.update(
            module.__dict__, training=False, trimtab_attend=self._attend, _buffers=dict(module._buffers)
        )
        state["_parameters"] = {n: p if p is None else _frozen(p) for n, p in module._parameters.items()}
        state["_modules"] = {n: m if m is None else self._copy(m) for n, m in module._modules.items()}
        if hasattr(config := state.get("config"), "_attn_implementation"):
            if id(config) not in self._configs:
                self._configs[id(config)] = copy.deepcopy(config)
                self._configs[id(config)]._attn_implementation = ATTENTION
            state["config"] = self._configs[id(config)]
        if type(module).__module__.endswith("modeling_openai") and hasattr(module, "_attn"):
            state["_attn"] = lambda q, k, v, *_: [self._attend(q, k.mT, v).transpose(1, 2)]
        if forward := faster_forward(twin):
            state["forward"] = forward
        return twin

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, scale: Any = None, *rest: Any) -> Tensor:
        layer, attend = self._running.pop()  # a block that attends twice cannot be run this way
        scoring = Scoring(scale, self._windows[layer], *rest)
        return attend(query.transpose(1, 2), key.transpose(1, 2), value.transpose(1, 2), scoring)

    def embed(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, list[Arguments]]:
        """The input of block 0 for [row, token] inputs, and what the model passes to each block."""
        arguments: list[Arguments] = []

        def collect(hidden: Tensor, passed: Arguments) -> Any:
            arguments.append(passed)
            if len(arguments) == self.depth:
                raise _Embedded(hidden)
            return self._wrap(hidden)

        self._at_block = collect
        try:
            self._shell(input_ids=tokens, position_ids=positions, use_cache=False)
        except _Embedded as done:
            return done.args[0], arguments
        raise RuntimeError("the model did not run all of its blocks")

    def block(self, layer: int, hidden: Tensor, arguments: Arguments, attend: Attend) -> Tensor:
        self._running = [(layer, attend)]
        try:
            output = self._blocks[layer].forward(hidden, *arguments.args, **arguments.kwargs)
            if self._running:
                raise RuntimeError(f"block {layer} mixes tokens in a way of its own")
            return hidden_of(output)
        finally:
            self._running = []

    def logits(self, hidden: Tensor) -> Tensor:
        """The last block's output [..., dim] as float32 logits [..., vocabulary]."""
        return self._finish(hidden, self._head).view(*hidden.shape[:-1], -1).float()

    def pick(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """For hidden [condition, n, dim], the logit of one token each, from those rows of the head alone."""
        head = self._head
        if type(head) is not nn.Linear:
            return self.logits(hidden)[:, torch.arange(len(tokens)), tokens]

        def project(features: Tensor) -> Tensor:
            rows = head.weight[tokens].float()
            logits = (features.view(-1, *rows.shape).float() * rows).sum(-1)
            return (logits if head.bias is None else logits + head.bias[tokens]).unsqueeze(0)

        return self._finish(hidden, project)[0]

    def _finish(self, hidden: Tensor, project: Callable[[Tensor], Tensor]) -> Tensor:
        """Run what the model does after its last block: final norm, head, scaling, soft cap."""
        hidden = hidden.reshape(1, -1, hidden.shape[-1])
        zeros = torch.zeros(hidden.shape[:2], dtype=torch.long, device=self.device)
        self._at_block, self._project = partial(_return, self._wrap(hidden)), project
        try:
            return self._shell(input_ids=zeros, position_ids=zeros, use_cache=False, return_dict=True).logits
        finally:
            del self._at_block, self._project


def _return(value: Any, *_: Any) -> Any:
    return value


def _frozen(parameter: Tensor) -> Tensor:
    """The same memory, outside autograd. Quantised weights are frozen already, and keep their type."""
    return parameter.detach() if parameter.requires_grad else parameter
