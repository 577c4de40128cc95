"""Weighted sums of log-probabilities (a pair's propensity is one), and their gradients."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from trimtab.data import Pairs
from trimtab.engine.batch import Batch, Line
from trimtab.engine.edits import Condition, Edit
from trimtab.engine.workload import Readout, Workload
from trimtab.errors import InputError
from trimtab.models.model import Model
from trimtab.models.text import Side, common_length, encode_pairs

ROLE_MARKERS = (
    "[/INST]",
    "<|assistant|>",
    "<|im_start|>assistant",
    "<start_of_turn>model",
    "assistant<|end_header_id|>",
)


class Term(NamedTuple):
    """`weight` times the log-probability of a completion's tokens from `start` on."""

    side: Side
    start: int
    weight: float


def has_propensity(pairs: Pairs) -> bool:
    """Whether the sides are alternative answers to one prompt.

    Whole texts with a chat template written out are not, when they go on alike after the assistant's marker.
    """

    def same_answer(positive: str, negative: str) -> bool:
        return any(
            m in positive and positive.rpartition(m)[1:] == negative.rpartition(m)[1:] for m in ROLE_MARKERS
        )

    return pairs.kind == "completion" and not all(same_answer(pair.positive, pair.negative) for pair in pairs)


def check_propensity(pairs: Pairs) -> None:
    if not has_propensity(pairs):
        why = "are unpaired" if pairs.kind == "unpaired" else "differ in the prompt, not in the completion"
        raise InputError(
            f"the examples in {pairs.name} {why}, so they have no propensity to measure: "
            "use `extract`, or `fit` with a scorer (--scorer) and any method but trained"
        )


def propensity_terms(model: Model, pairs: Pairs, format: str) -> list[tuple[Term, ...]]:
    """log p(positive) - log p(negative) from where they diverge; unequal lengths count per token."""
    check_propensity(pairs)
    terms: list[tuple[Term, ...]] = []
    for positive, negative in encode_pairs(model, pairs, format):
        assert positive and negative
        lengths = len(positive.completion), len(negative.completion)
        start = min(common_length(positive.completion, negative.completion), min(lengths) - 1)
        up, down = (length - start for length in lengths)
        middle = (up + down) / 2
        terms.append((Term(positive, start, middle / up), Term(negative, start, -middle / down)))
    return terms


class Scores:
    """One sum of terms for each item, to be measured under any conditions.

    Pass `apart` to take gradients for each item.
    """

    def __init__(
        self,
        model: Model,
        terms: Sequence[tuple[Term, ...]],
        positions: str,
        apart: bool = False,
        keep: bool = True,
    ) -> None:
        self.terms = terms
        items = [tuple(Line(t.side.prompt, t.side.completion[:-1]) for t in item) for item in terms]
        self.workload = Workload(model, items, positions, apart=apart, keep=keep)

    def under(self, conditions: Sequence[Condition]) -> Tensor:
        """[condition, item]"""
        return self.workload.measure(conditions, self.reader, "scoring")

    def reader(self, group: list[int], batch: Batch) -> Readout:
        """log p = logit - normaliser. Where the normalisers cancel, the full head is never run."""
        logits: list[tuple[int, int, int, float]] = []
        normalisers: dict[tuple[int, int], float] = defaultdict(float)
        for item, (n, paths) in enumerate(zip(group, batch.paths, strict=True)):
            for (side, start, weight), path in zip(self.terms[n], paths, strict=True):
                for node, token in list(zip(path[-len(side.completion) :], side.completion, strict=True))[
                    start:
                ]:
                    logits.append((item, node, token, weight))
                    normalisers[item, node] -= weight
        needed = [(*place, weight) for place, weight in normalisers.items() if abs(weight) > 1e-9]
        device, rows = self.workload.model.device, self.workload.budget.logits
        items, nodes, tokens, weights = (
            torch.tensor(column, device=device) for column in zip(*logits, strict=True)
        )
        if needed:
            payers, places, dues = (
                torch.tensor(column, device=device) for column in zip(*needed, strict=True)
            )
            places, which = places.unique(return_inverse=True)

        def read(states: Tensor) -> Tensor:
            picked = batch.head.pick(states[:, nodes], tokens)
            total = picked.new_zeros(len(states), len(group)).index_add(1, items, picked * weights)
            if not needed:
                return total
            parts = states[:, places].flatten(0, 1).split(rows)
            normaliser = torch.cat([batch.head.logits(part).logsumexp(-1) for part in parts])
            return total.index_add(1, payers, normaliser.view(len(states), -1)[:, which] * dues)

        return read

    def slopes(self, layers: Sequence[int], directions: Tensor) -> Tensor:
        """Each item's slope at strength 0 along directions [layer, n, dim], as [layer, item, n].

        One backward pass serves every layer.
        """

        def work(group: list[int], batch: Batch) -> Tensor:
            gradients = torch.stack(self.node_gradients(group, batch, layers))
            owners = torch.empty(batch.size, dtype=torch.long)
            for item, paths in enumerate(batch.paths):
                owners[[node for path in paths for node in path]] = item
            along = gradients @ directions.to(gradients.device).mT
            return along.new_zeros(len(layers), len(group), along.shape[-1]).index_add(
                1, owners.to(along.device), along
            )

        return self.workload.map(work, "forecasting")

    def node_gradients(self, group: list[int], batch: Batch, layers: Sequence[int]) -> tuple[Tensor, ...]:
        """The gradient of a batch's total at each layer's steered tokens, [node, dim] for each."""
        model = self.workload.model
        with torch.enable_grad():
            steps = [
                torch.zeros(batch.size, model.width, device=model.device, requires_grad=True) for _ in layers
            ]
            states = batch.run([tuple(map(Edit, layers, steps))])
            return torch.autograd.grad(self.reader(group, batch)(states).sum(), steps)
