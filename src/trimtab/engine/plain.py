"""The plain path: the model's ordinary forward pass, with hooks. It is the reference and the fallback."""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from trimtab.engine.batch import Head, Item, Line
from trimtab.engine.edits import Condition, Steering, on_prompt
from trimtab.models.anatomy import CACHE_NAMES, Anatomy, hidden_of, with_hidden
from trimtab.models.text import Tokens

Tap = Callable[[int, Tensor], Tensor]  # (layer, its output) -> what goes on


@contextmanager
def tapped(anatomy: Anatomy, tap: Tap, layers: Sequence[int] | set[int]) -> Iterator[None]:
    def hook(layer: int, module: Any, args: Any, output: Any) -> Any:
        return with_hidden(output, tap(layer, hidden_of(output)))

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(anatomy.blocks[layer].register_forward_hook(partial(hook, layer)))
        yield


def _forward(anatomy: Anatomy, tap: Tap, wanted: Callable[[Tensor], Tensor], **inputs: Any) -> Any:
    """An ordinary forward pass whose head sees only the `wanted` positions."""
    with (
        anatomy.evaluating(),
        tapped(anatomy, tap, range(len(anatomy.blocks))),
        anatomy.head.register_forward_pre_hook(lambda _, args: wanted(args[0])),
    ):
        return anatomy.lm(**inputs, return_dict=True)


class Logits:
    """The head of a path whose states are logits already."""

    def logits(self, states: Tensor) -> Tensor:
        return states.float()

    def pick(self, states: Tensor, tokens: Tensor) -> Tensor:
        return states[:, torch.arange(len(tokens)), tokens].float()


class PlainBatch:
    """Each distinct line of an item is a row, padded on the right, and each condition is a pass."""

    def __init__(self, anatomy: Anatomy, items: Sequence[Item], positions: str) -> None:
        self.head: Head = Logits()
        self._anatomy = anatomy
        self._lines: list[Line] = []
        self.paths = []
        places: list[tuple[int, int]] = []
        for item in items:
            nodes = {}
            for line in dict.fromkeys(item):
                steered = range(0 if positions == "all" else len(line.prompt) - 1, len(line.tokens))
                nodes[line] = list(range(len(places), len(places) + len(steered)))
                places += [(len(self._lines), position) for position in steered]
                self._lines.append(line)
            self.paths.append([nodes[line] for line in item])
        self.size = len(places)
        self._rows, self._columns = torch.tensor(places).T
        # Where positions are scaled by the longest row, each row has to run alone.
        self._rescaled = max(len(line.tokens) for line in self._lines) > anatomy.rescales_past
        self._step = 1 if self._rescaled else len(self._lines)

    def _passes(self, tap: Callable[[int, Tensor, Tensor], Tensor], logits: bool) -> Tensor:
        """Run every row. `tap` maps (layer, nodes, their outputs) to new outputs."""
        rows = range(0, len(self._lines), self._step)
        return torch.cat([self._pass(first, tap, logits) for first in rows], 1)

    def _pass(self, first: int, tap: Callable[[int, Tensor, Tensor], Tensor], logits: bool) -> Tensor:
        nodes = ((self._rows >= first) & (self._rows < first + self._step)).nonzero()[:, 0]
        places = self._rows[nodes] - first, self._columns[nodes]
        rows = [torch.tensor(line.tokens) for line in self._lines[first : first + self._step]]
        padded = pad_sequence(rows, batch_first=True, padding_value=-1).to(self._anatomy.device)

        def edit(layer: int, hidden: Tensor) -> Tensor:
            edited = hidden.clone()
            edited[places] = tap(layer, nodes, hidden[places])
            return edited

        def wanted(features: Tensor) -> Tensor:
            return features[places][None] if logits else features[:1, :1]

        inputs = {"input_ids": padded.relu(), "attention_mask": (padded >= 0).long(), "use_cache": False}
        return _forward(self._anatomy, edit, wanted, **inputs).logits.to(self._anatomy.device)

    def stream(self) -> Iterator[Tensor]:
        outputs: dict[int, list[Tensor]] = defaultdict(list)

        def keep(layer: int, nodes: Tensor, hidden: Tensor) -> Tensor:
            outputs[layer].append(hidden.to(self._anatomy.device))
            return hidden

        self._passes(keep, logits=False)
        return map(torch.cat, outputs.values())

    def run(self, conditions: Sequence[Condition]) -> Tensor:
        def edit(steering: Steering, layer: int, nodes: Tensor, hidden: Tensor) -> Tensor:
            if layer not in steering.layers:
                return hidden
            every = hidden.new_zeros(self.size, hidden.shape[-1]).index_copy(
                0, nodes.to(hidden.device), hidden
            )
            return steering.apply(layer, every[None])[0, nodes]

        return torch.cat(
            [self._passes(partial(edit, Steering([edits])), logits=True) for edits in conditions]
        )


class CachedBatch(PlainBatch):
    """For recurrent and hybrid models: each prompt runs once, and conditions branch a copy of its cache."""

    def __init__(self, anatomy: Anatomy, items: Sequence[Item]) -> None:
        super().__init__(anatomy, items, "response")

    def run(self, conditions: Sequence[Condition]) -> Tensor:
        # Caches are updated in place, which autograd cannot follow.
        if torch.is_grad_enabled() or self._rescaled:
            return super().run(conditions)
        states, prompt = [], None
        for line in self._lines:
            if line.prompt != prompt:
                prompt, start = line.prompt, Continuation(self._anatomy, line.prompt, conditions, cached=True)
            rows = start.copy()
            states += [rows.step([token] * len(conditions)) for token in (line.prompt[-1], *line.tail)]
        return torch.stack(states, 1)


class Continuation:
    """One prompt continued token by token, with a row for each condition.

    It starts just before the prompt's last token. Without a cache, every step reruns the whole text.
    """

    _cache: Any

    def __init__(
        self, anatomy: Anatomy, prompt: Tokens, conditions: Sequence[Condition], cached: bool
    ) -> None:
        self._anatomy = anatomy
        self._early, self._late = Steering([on_prompt(edits) for edits in conditions]), Steering(conditions)
        self._start = len(prompt) - 1
        self._tokens = torch.tensor([prompt[:-1]], dtype=torch.long).expand(len(conditions), -1)
        accepted = inspect.signature(type(anatomy.lm).forward).parameters
        self._cache_name = next(name for name in CACHE_NAMES if name in accepted) if cached else None
        self._cache = None
        if cached and self._start and self._early.layers:
            self._feed(self._tokens, 0)
        elif cached and self._start:
            self._feed(self._tokens[:1], 0)
            self._cache.reorder_cache(torch.zeros(len(conditions), dtype=torch.long, device=anatomy.device))

    def copy(self) -> "Continuation":
        twin = copy.copy(self)
        twin._cache = copy.deepcopy(self._cache)
        return twin

    def step(self, tokens: Sequence[int]) -> Tensor:
        """Append a token to each row; returns logits [row, vocabulary]."""
        self._tokens = torch.cat([self._tokens, torch.tensor(tokens)[:, None]], 1)
        length = self._tokens.shape[1]
        # When rotary scaling switches, the keys in the cache no longer hold.
        if length > self._anatomy.rescales_past:
            self._cache = None
        past = 0 if self._cache is None else length - 1
        return self._feed(self._tokens[:, past:], past)

    def _feed(self, tokens: Tensor, past: int) -> Tensor:
        def edit(layer: int, hidden: Tensor) -> Tensor:
            before = max(0, self._start - past)
            early, late = hidden[:, :before], hidden[:, before:]
            if late.shape[1]:
                late = self._late.apply(layer, late)
            return torch.cat([self._early.apply(layer, early), late], 1)

        inputs = {"input_ids": tokens.to(self._anatomy.device), "use_cache": bool(self._cache_name)}
        if self._cache_name:
            inputs[self._cache_name] = self._cache
        output = _forward(self._anatomy, edit, lambda features: features[:, -1:], **inputs)
        if self._cache_name:
            self._cache = output[self._cache_name]
        return output.logits[:, 0].to(self._anatomy.device)
