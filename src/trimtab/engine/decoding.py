"""The shared path for sampling.

A *stem* is the unsteered model on one distinct history. Rows with that history share it up to the layer
where they fork, and it gives the unsteered likelihood of their tokens. Stems split as histories part.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from trimtab.engine.attention import as_bias, attend
from trimtab.engine.edits import Condition, Steering, fork, on_prompt
from trimtab.models.shadow import Arguments, Scoring, Shadow
from trimtab.models.text import Tokens, common_length

PREFILL = 2048  # tokens at a time


class Cohort:
    """Rows that start together, each a prompt and a condition, given in the order of their forks.

    It starts just before each prompt's last token. With `twins`, stems go through every layer.
    """

    def __init__(
        self,
        shadow: Shadow,
        prompts: Sequence[Tokens],
        conditions: Sequence[Condition],
        tokens: int,
        twins: bool,
    ) -> None:
        self.shadow, self.size = shadow, len(prompts)
        forks = [fork(edits, shadow.depth) for edits in conditions]
        self._forks = forks if twins else forks[:1] * self.size
        self.stem_of = [0] * self.size
        self._leaders = [0]  # a row of each stem
        self._length = 0
        self._room = max(map(len, prompts)) - 1 + tokens
        self._positions = torch.full((self.size, self._room), -1)  # -1 is padding
        self._stem_cache: dict[int, Tensor] = {}  # [slot, key or value, head, token, dim]
        self._row_cache: dict[int, Tensor] = {}
        last_stem_layer = shadow.depth - 1 if twins else self._forks[0]

        self._steering = Steering([on_prompt(edits) for edits in conditions])
        self._rows_run = bool(self._steering.layers)
        self._stem_layers = last_stem_layer + 1 if self._rows_run else shadow.depth
        self._prefill([prompt[:-1] for prompt in prompts])
        if not self._rows_run:
            for layer, cache in list(self._stem_cache.items()):
                if count := bisect_left(self._forks, layer):
                    self._row_cache[layer] = cache[self.stem_of[:count]]
                if layer > last_stem_layer:
                    del self._stem_cache[layer]
        self._steering, self._rows_run, self._stem_layers = Steering(conditions), True, last_stem_layer + 1

    def _prefill(self, prompts: list[Tokens]) -> None:
        shared, longest = common_length(min(prompts), max(prompts)), max(map(len, prompts))
        padded = [(*p[:shared], *[-1] * (longest - len(p)), *p[shared:]) for p in prompts]
        for begin, end, distinct in ((0, shared, 1), (shared, longest, len(set(prompts)))):
            step = max(1, PREFILL // (distinct + self.size * self._rows_run))
            for start in range(begin, end, step):
                advance([self], [[row[start : min(start + step, end)] for row in padded]])

    def _enter(self, chunks: Sequence[Tokens]) -> tuple[Tensor, Tensor]:
        """Take each row's next tokens; returns the tokens and positions of the stems, then the rows."""
        slots: dict[tuple[int, Tokens], int] = {}
        parents: list[int] = []
        before, seen = len(self._leaders), set()
        for row, chunk in enumerate(chunks):
            stem = self.stem_of[row]
            if (stem, chunk) not in slots:
                slot = slots[stem, chunk] = len(self._leaders) if stem in seen else stem
                self._leaders[slot : slot + 1] = [row]
                parents += [stem] * (stem in seen)
                seen.add(stem)
            self.stem_of[row] = slots[stem, chunk]
        start = self._length
        for cache in self._stem_cache.values() if parents else ():
            cache[before : len(self._leaders), :, :, :start] = cache[parents, :, :, :start]
        tokens = torch.tensor(chunks)
        self._length += tokens.shape[1]
        counted = (self._positions >= 0).sum(1, keepdim=True) + (tokens >= 0).cumsum(1) - 1
        self._positions[:, start : self._length] = torch.where(tokens >= 0, counted, -1)
        self._order = [*self._leaders, *range(self.size * self._rows_run)]
        self._biases: dict[int | None, Tensor] = {}
        return tokens[self._order].relu(), counted[self._order].relu()

    def _active(self, layer: int) -> range:
        """Which of the stems and rows go through a layer."""
        stems = len(self._leaders)
        return range(
            stems * (layer >= self._stem_layers), stems + self._rows_run * bisect_left(self._forks, layer)
        )

    def _bias(self, query: Tensor, window: int | None) -> Tensor:
        if window not in self._biases:
            keys = self._positions[self._order, None, : self._length]
            queries = keys[:, :, -query.shape[1] :].mT
            visible = (keys <= queries) & (keys >= queries.clamp(max=0))  # padding sees only padding
            if window is not None:
                visible &= queries - keys < window
            self._biases[window] = as_bias(visible, query.dtype).to(query.device)
        return self._biases[window]

    def _attend(
        self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring
    ) -> list[Tensor]:
        active = self._active(layer)
        stems = len(self._leaders) - active.start
        bias = self._bias(query, scoring.window)[active.start : active.stop]
        fresh = torch.stack([key, value], 1).transpose(2, 3)
        mixed = []
        for caches, part in (
            (self._stem_cache, slice(0, stems)),
            (self._row_cache, slice(stems, len(active))),
        ):
            if count := part.stop - part.start:
                if layer not in caches:
                    slots = self.size if caches is self._stem_cache else count
                    caches[layer] = fresh.new_empty(slots, 2, key.shape[2], self._room, key.shape[3])
                cache = caches[layer][:count, :, :, : self._length]
                cache[:, :, :, -query.shape[1] :] = fresh[part]
                keys, values = cache.transpose(2, 3).unbind(1)
                mixed.append(attend(query[part], keys, values, bias[part], scoring))
        return mixed

    def _leave(self, layer: int, hidden: Tensor) -> Tensor:
        """Let rows fork from their stems, and steer them."""
        stays = layer + 1 < self._stem_layers or self._stem_layers == self.shadow.depth
        if not self._rows_run or (stays and layer not in self._steering.layers and layer not in self._forks):
            return hidden
        stems, rows = hidden.tensor_split([len(self._leaders) - self._active(layer).start])
        joining = self.stem_of[len(rows) : bisect_right(self._forks, layer)]
        rows = self._steering.apply(layer, torch.cat([rows, stems[joining]]) if joining else rows)
        return torch.cat([stems, rows]) if stays else rows


def advance(cohorts: Sequence[Cohort], chunks: Sequence[Sequence[Tokens]]) -> list[tuple[Tensor, Tensor]]:
    """Feed every row its next tokens, all cohorts in one batch. Returns each one's row and stem states."""
    shadow = cohorts[0].shadow
    inputs = [cohort._enter(chunk) for cohort, chunk in zip(cohorts, chunks, strict=True)]
    tokens, positions = (torch.cat(column).to(shadow.device) for column in zip(*inputs, strict=True))
    sizes = [len(tokens) for tokens, _ in inputs]
    starts = [sum(sizes[:n]) for n in range(len(sizes))]
    embedded, arguments = shadow.embed(tokens, positions)
    streams = [embedded[start : start + len(c._leaders)] for c, start in zip(cohorts, starts, strict=True)]

    def attend_each(layer: int, counts: list[int], *inputs: Any) -> Tensor:
        pieces = zip(cohorts, *(tensor.split(counts) for tensor in inputs[:3]), strict=True)
        return _join([part for cohort, *qkv in pieces for part in cohort._attend(layer, *qkv, inputs[3])])

    selection = None
    for layer in range(shadow.depth):
        active = [cohort._active(layer) for cohort in cohorts]
        if selection is None or selection.active != active:
            selection = _Selection(active, starts, len(tokens))
        counts = list(map(len, active))
        hidden = shadow.block(
            layer, _join(streams), selection.of(arguments[layer]), partial(attend_each, layer, counts)
        )
        streams = [
            cohort._leave(layer, part) for cohort, part in zip(cohorts, hidden.split(counts), strict=True)
        ]
    return [
        (s[-cohort.size :, -1], s[: -cohort.size, -1]) for cohort, s in zip(cohorts, streams, strict=True)
    ]


class _Selection:
    """Cuts a block's arguments, made for every stem and row, down to those that go through it."""

    def __init__(self, active: list[range], starts: list[int], total: int) -> None:
        self.active, self._total = active, total
        slots = [start + slot for start, span in zip(starts, active, strict=True) for slot in span]
        self._slots = slots if len(active) > 1 else slice(active[0].start, active[0].stop)
        self._known: dict[int, Tensor] = {}

    def of(self, arguments: Arguments) -> Arguments:
        return Arguments(self._cut(arguments.args), {k: self._cut(v) for k, v in arguments.kwargs.items()})

    def _cut(self, value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(self._cut, value))
        if not isinstance(value, Tensor) or value.shape[:1] != (self._total,):
            return value
        if id(value) not in self._known:
            self._known[id(value)] = value[self._slots]
        return self._known[id(value)]


def _join(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts)
