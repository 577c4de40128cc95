"""Given text, cut into batches and run under conditions."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor

from trimtab import progress
from trimtab.engine.batch import Batch, Item
from trimtab.engine.edits import Condition, fork
from trimtab.engine.memory import Budget, shrinking
from trimtab.engine.paths import path_for
from trimtab.engine.plain import CachedBatch, PlainBatch
from trimtab.engine.shared import SharedBatch
from trimtab.errors import choose
from trimtab.models.model import Model
from trimtab.models.shadow import Shadow
from trimtab.models.text import Tokens, common_length
from trimtab.vectors.vector import POSITIONS

Readout = Callable[[Tensor], Tensor]  # states [condition, node, state] -> [condition, item, ...]


class Workload:
    """Items to run many times. As much of their unsteered pass is kept between runs as memory allows.

    If `apart`, items share no steered token. Without `keep`, nothing is kept.
    """

    def __init__(
        self, model: Model, items: Sequence[Item], positions: str, *, apart: bool = False, keep: bool = True
    ) -> None:
        choose("positions", positions, POSITIONS)
        self.model, self.items, self.positions = model, items, positions
        self._apart, self._keep = apart, keep
        self._path = path_for(model, max(len(line.tokens) for item in items for line in item))
        self._plan()

    @cached_property
    def _shadow(self) -> Shadow:
        return Shadow(self.model.anatomy)

    def _plan(self) -> None:
        self._scale, self.budget = self.model.batch_scale, Budget.of(self.model)
        shares = self._path == "shared" and not (self._apart and self.positions == "all")
        limit = (
            min(self.budget.tokens, self.budget.cached) if self._path == "shared" else 2 * self.budget.logits
        )
        if self._apart and self.positions == "all":
            limit //= 8  # autograd keeps every layer's intermediate values
        steered = [self._steered(item) for item in self.items]
        # Neighbours in this order share prefixes and pad alike.
        order = sorted(range(len(self.items)), key=lambda n: ((steered[n] // 16).bit_length(), self.items[n]))
        self._groups: list[tuple[list[int], int]] = []
        group: list[int] = []
        previous: Tokens = ()
        tokens = first = nodes = 0
        for n in order:
            added = 0
            for line in self.items[n]:
                added += len(line.tokens) - (common_length(previous, line.tokens) if shares else 0)
                previous = line.tokens
            nodes += steered[n] * 8 if self._apart and self.positions == "response" else 0
            # The first item is free, so that a long prefix is still shared by many.
            if group and max(tokens + added - first, nodes) > limit:
                self._groups.append((group, tokens))
                group, tokens, nodes = [], 0, 0
            if not group:
                added = first = max(added, len(previous))
            group.append(n)
            tokens += added
        self._groups.append((group, tokens))
        self._kept: dict[int, Batch] = {}

    def _steered(self, item: Item) -> int:
        return sum(len(line.tail) for line in item) + (len(item[0].prompt) if self.positions == "all" else 1)

    def _build(self, items: list[Item]) -> Batch:
        if self._path == "shared":
            return SharedBatch(self._shadow, items, self.positions, self._apart)
        if self._path == "cache" and self.positions == "response":
            return CachedBatch(self.model.anatomy, items)
        return PlainBatch(self.model.anatomy, items, self.positions)

    def batches(self, label: str) -> Iterator[tuple[list[int], Batch]]:
        """Each batch, with the numbers of its items. Iterate inside `shrinking`."""
        if self._scale != self.model.batch_scale:
            self._plan()
        room = self.budget.cached if self._keep else 0
        with progress.bar(label, len(self.items)) as advance:
            for number, (group, tokens) in enumerate(self._groups):
                batch = self._kept.pop(number, None) or self._build([self.items[n] for n in group])
                yield group, batch
                if (room := room - tokens) >= 0:  # only now: an interrupted pass is no use later
                    self._kept[number] = batch
                advance(len(group))

    def map(self, work: Callable[[list[int], Batch], Tensor], label: str) -> Tensor:
        """Join what `work` returns for each batch, [any, item, ...], in the order of the items."""

        def everything() -> Tensor:
            parts = [work(group, batch).detach() for group, batch in self.batches(label)]
            order = torch.tensor([n for group, _ in self._groups for n in group]).argsort()
            return torch.cat(parts, 1).cpu()[:, order]

        return shrinking(self.model, everything)

    @torch.no_grad()
    def measure(
        self, conditions: Sequence[Condition], reader: Callable[[list[int], Batch], Readout], label: str
    ) -> Tensor:
        """Read every item under every condition: [condition, item, ...]."""
        order = sorted(range(len(conditions)), key=lambda n: fork(conditions[n], self.model.depth))
        ordered = [conditions[n] for n in order]

        def work(group: list[int], batch: Batch) -> Tensor:
            read = reader(group, batch)
            step = max(
                1, (self.budget.tokens if self._path == "shared" else self.budget.logits) // batch.size
            )
            starts = progress.track(range(0, len(ordered), step), "conditions")
            return torch.cat([read(batch.run(ordered[start : start + step])) for start in starts])

        return self.map(work, label)[torch.tensor(order).argsort()]
