"""Attention over packed tokens. Only this step pads: every other sees each token once."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from trimtab.engine.attention import as_bias, attend
from trimtab.engine.tree import Tree
from trimtab.models.shadow import Scoring

TILE = 32  # queries that attend together
GATHERED = 2**25  # key elements copied at a time


class _Plan(NamedTuple):
    queries: Tensor  # [tile, query], into the tokens of all conditions
    keys: Tensor  # [tile, key], into those tokens followed by the stored ones
    bias: Tensor  # [tile, query, key]
    back: Tensor  # for each token, its place among the queries


class Tiles:
    """Groups of tree nodes that attend to their ancestors outside the group (the context) and within it.

    The groups' members, end to end, are the tokens that run. If `stored`, the context is the same under
    every condition and comes from the unsteered pass; conditions then sit side by side in one tile.
    """

    def __init__(self, tree: Tree, groups: Sequence[np.ndarray], stored: bool, device: torch.device) -> None:
        self.stored = stored
        self.size = sum(map(len, groups))
        members, context = _pad(groups, device), _pad([tree.ancestors(group[0]) for group in groups], device)
        real = members >= 0
        self._slots = (real.flatten().cumsum(0) - 1).view_as(members)  # padding repeats a real token
        self._real = real.flatten().nonzero()[:, 0]
        self._context = context.clamp(min=0)
        ends, depths = (torch.from_numpy(array).to(device) for array in (tree.ends, tree.depths))
        queries = torch.where(real, members, members[:, :1])[:, :, None]
        keys = torch.cat([context, members], 1)[:, None, :]
        self._visible = (keys >= 0) & (keys <= queries) & (queries < ends[keys])
        self._distance = depths[queries] - depths[keys]
        self._plans: dict[tuple[int, int | None], _Plan] = {}

    @staticmethod
    def whole(tree: Tree, device: torch.device) -> "Tiles":
        """Every node. In depth-first order, a run of nodes needs only its first one's ancestors."""
        tile = max(TILE, int(tree.depths.max()) // 4)
        return Tiles(tree, np.split(np.arange(len(tree)), range(tile, len(tree), tile)), False, device)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scoring: Scoring, *stored: Tensor) -> Tensor:
        """Inputs are [condition, token, head, dim]; `stored` is the tree's unsteered keys and values."""
        count = len(query)
        if (count, scoring.window) not in self._plans:
            self._plans = {known: plan for known, plan in self._plans.items() if known[0] == count}
            self._plans[count, scoring.window] = self._plan(count, scoring.window, query.dtype)
        plan = self._plans[count, scoring.window]
        query, key, value = (tensor.flatten(0, 1) for tensor in (query, key, value))
        if self.stored:
            key, value = torch.cat([key, stored[0]]), torch.cat([value, stored[1]])
        step = max(1, GATHERED * (8 if key.is_cuda else 1) // (plan.keys.shape[1] * key[0].numel()))
        parts = [
            attend(_take(query, queries), _take(key, keys), _take(value, keys), bias, scoring).flatten(0, 1)
            for queries, keys, bias in zip(*(tensor.split(step) for tensor in plan[:3]), strict=True)
        ]
        mixed = parts[0] if len(parts) == 1 else torch.cat(parts)
        return _take(mixed, plan.back.view(count, self.size))

    def _plan(self, count: int, window: int | None, dtype: torch.dtype) -> _Plan:
        groups, width = self._slots.shape
        device = self._slots.device
        bands = math.ceil(count / max(1, 2 * TILE // width)) if self.stored else count
        across = math.ceil(count / bands)  # conditions in one tile
        conditions = torch.arange(bands * across, device=device).view(bands, 1, across, 1)
        starts = conditions.clamp(max=count - 1) * self.size
        queries = (starts + self._slots[:, None]).flatten(2)  # [band, group, across * width]
        offset = count * self.size if self.stored else starts[:, :, 0]
        keys = torch.cat([(self._context + offset).expand(bands, -1, -1), queries], 2)

        visible = self._visible if window is None else self._visible & (self._distance < window)
        outside, inside = visible.split([self._context.shape[1], width], 2)
        apart = torch.eye(across, dtype=torch.bool, device=device)[:, None, :, None]
        inside = (inside[:, None, :, None] & apart).view(groups, across * width, across * width)
        bias = as_bias(torch.cat([outside.repeat(1, across, 1), inside], 2), dtype).repeat(bands, 1, 1)

        places = torch.arange(queries.numel(), device=device).view(bands, groups, across, width)
        back = places.transpose(1, 2).reshape(bands * across, -1)[:count, self._real]
        return _Plan(queries.flatten(0, 1), keys.flatten(0, 1), bias, back.contiguous())


def _take(tokens: Tensor, indices: Tensor) -> Tensor:
    return tokens.index_select(0, indices.flatten()).unflatten(0, indices.shape)


def _pad(rows: Sequence[np.ndarray], device: torch.device) -> Tensor:
    padded = np.full((len(rows), max(map(len, rows))), -1)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return torch.from_numpy(padded).to(device)
