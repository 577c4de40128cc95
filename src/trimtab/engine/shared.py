"""The shared path for given text: one unsteered pass over a prefix tree, then conditions as branches."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from trimtab.engine.batch import Head, Item
from trimtab.engine.edits import Condition, Steering, fork
from trimtab.engine.tiles import TILE, Tiles
from trimtab.engine.tree import Tree
from trimtab.models.shadow import Arguments, Scoring, Shadow


class SharedBatch:
    """If `apart`, no two items share a steered token, so that each has gradients of its own."""

    def __init__(self, shadow: Shadow, items: Sequence[Item], positions: str, apart: bool) -> None:
        self.head: Head = shadow
        self._shadow = shadow
        families = [n if apart and positions == "all" else 0 for n, item in enumerate(items) for _ in item]
        self._tree = tree = Tree.of([line.tokens for item in items for line in item], families)
        self._whole = Tiles.whole(tree, shadow.device)
        lines = iter(tree.paths)
        self.paths = [list(islice(lines, len(item))) for item in items]
        self._nodes, self._tiles = np.arange(len(tree)), self._whole
        if positions == "response":
            self._branch(items, apart)
        self.size = len(self._nodes)
        self._stored: list[tuple[Tensor, ...]] = [()] * shadow.depth

    def _branch(self, items: Sequence[Item], apart: bool) -> None:
        """Group the steered tokens by the prompt that they hang from, and number them."""
        groups: list[dict[int, int]] = []  # tree node -> our node
        size = 0
        for item, paths in zip(items, self.paths, strict=True):
            steered = [path[len(line.prompt) - 1 :] for line, path in zip(item, paths, strict=True)]
            if apart or not groups or next(iter(groups[-1])) != steered[0][0] or len(groups[-1]) >= 2 * TILE:
                groups.append({})
            for node in (node for path in steered for node in path if node not in groups[-1]):
                groups[-1][node], size = size, size + 1
            paths[:] = [[groups[-1][node] for node in path] for path in steered]
        members = [np.array(list(group)) for group in groups]
        self._nodes = np.concatenate(members)
        self._tiles = Tiles(self._tree, members, True, self._shadow.device)

    def _embed(self, nodes: np.ndarray | slice) -> tuple[Tensor, list[Arguments]]:
        tokens, depths = (torch.from_numpy(a[nodes][None]) for a in (self._tree.tokens, self._tree.depths))
        return self._shadow.embed(tokens.to(self._shadow.device), depths.to(self._shadow.device))

    def stream(self) -> Iterator[Tensor]:
        def attend(query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
            if self._tiles.stored:
                self._stored[layer] = key[0].contiguous(), value[0].contiguous()
            return self._whole.attend(query, key, value, scoring)

        nodes = torch.from_numpy(self._nodes).to(self._shadow.device) if self._tiles.stored else slice(None)
        hidden, arguments = self._embed(slice(None))
        for layer in range(self._shadow.depth):
            hidden = self._shadow.block(layer, hidden, arguments[layer], attend)
            yield hidden[0, nodes]

    @cached_property
    def _unsteered(self) -> tuple[Iterator[Tensor], list[Tensor], list[Arguments]]:
        return self.stream(), [], self._embed(self._nodes)[1]

    def _base(self, layer: int) -> Tensor:
        """A layer's unsteered output, computed when first needed."""
        stream, known, _ = self._unsteered
        with torch.no_grad():
            known.extend(islice(stream, max(0, layer + 1 - len(known))))
        return known[layer]

    def run(self, conditions: Sequence[Condition]) -> Tensor:
        depth = self._shadow.depth
        forks = [fork(edits, depth) for edits in conditions]
        steering = Steering(conditions)
        self._base(depth - 1 if self._tiles.stored else forks[-1])
        hidden = self._base(forks[0])[None][:0]
        for layer in range(forks[0], depth):
            if len(hidden):
                attend = partial(self._attend, layer)
                hidden = self._shadow.block(layer, hidden, self._unsteered[2][layer], attend)
            if joining := bisect_right(forks, layer) - len(hidden):
                hidden = torch.cat([hidden, self._base(layer).expand(joining, -1, -1)])
            hidden = steering.apply(layer, hidden)
        return hidden

    def _attend(self, layer: int, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring) -> Tensor:
        return self._tiles.attend(query, key, value, scoring, *self._stored[layer])
