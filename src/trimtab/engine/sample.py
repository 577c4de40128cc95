"""Sample text under many conditions, with the same random numbers for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from trimtab import progress
from trimtab.engine.batch import Head
from trimtab.engine.decoding import Cohort, advance
from trimtab.engine.edits import Condition, fork
from trimtab.engine.memory import Budget, shrinking
from trimtab.engine.nucleus import Noise, Sampling, draw
from trimtab.engine.paths import path_for
from trimtab.engine.plain import Continuation, Logits
from trimtab.models.model import Model
from trimtab.models.shadow import Shadow
from trimtab.models.text import Tokens

# tokens -> the states of the rows, the states of the unsteered model, and which of those is each row's
Step = Callable[[list[int]], tuple[Tensor, Tensor, list[int]]]


@dataclass(frozen=True)
class Samples:
    """Arrays are [condition, prompt, repeat]. `nll` and `kl` are per token, and NaN unless measured."""

    tokens: np.ndarray  # of tuples, with the stop token if there was one
    nll: np.ndarray  # under the unsteered model
    kl: np.ndarray  # of the steered model from the unsteered one


class _Row(NamedTuple):
    prompt: int
    repeat: int
    condition: int


@torch.no_grad()
def sample(
    model: Model,
    prompts: Sequence[Tokens],
    conditions: Sequence[Condition],
    sampling: Sampling,
    repeats: int = 1,
    measure: bool = False,
) -> Samples:
    """Continue every prompt `repeats` times under every condition."""
    length = max(map(len, prompts)) + sampling.tokens
    path = path_for(model, length)
    shadow = Shadow(model.anatomy) if path == "shared" else None
    shape = len(conditions), len(prompts), repeats
    samples = Samples(np.empty(shape, object), np.full(shape, np.nan), np.full(shape, np.nan))
    rows = [_Row(*row) for row in product(range(len(prompts)), range(repeats), range(len(conditions)))]

    def start(batch: list[_Row]) -> tuple[Step, Head]:
        texts, edits = [prompts[row.prompt] for row in batch], [conditions[row.condition] for row in batch]
        if shadow:
            cohort = Cohort(shadow, texts, edits, sampling.tokens, twins=measure)
            return lambda tokens: (*advance([cohort], [[(t,) for t in tokens]])[0], cohort.stem_of), shadow
        both = Continuation(model.anatomy, texts[0], edits + [()] * len(edits) * measure, path == "cache")

        def step(tokens: list[int]) -> tuple[Tensor, Tensor, list[int]]:
            logits = both.step(tokens * (1 + measure))
            return logits[: len(batch)], logits[len(batch) :], list(range(len(batch)))

        return step, Logits()

    def next_batch() -> int:
        budget = Budget.of(model)
        size = min(budget.tokens, budget.cached // length) if shadow else budget.tokens // length
        size = -(-len(rows) // -(-len(rows) // max(1, size)))  # even batches
        batch = [row for row in rows[:size] if shadow or row.prompt == rows[0].prompt]
        batch.sort(key=lambda row: fork(conditions[row.condition], model.depth))
        _Run(model, batch, prompts, sampling, budget.logits, measure).fill(
            samples, *start(batch), any(conditions), advance_bar
        )
        return len(batch)

    with progress.bar("sampling", len(rows) * sampling.tokens) as advance_bar:
        while rows:
            del rows[: shrinking(model, next_batch)]
    return samples


class _Run:
    """One batch of rows, from their prompts to their last tokens."""

    def __init__(
        self,
        model: Model,
        rows: list[_Row],
        prompts: Sequence[Tokens],
        sampling: Sampling,
        chunk: int,
        measure: bool,
    ) -> None:
        self._rows, self._sampling, self._measure = rows, sampling, measure
        self._first = [prompts[row.prompt][-1] for row in rows]
        self._stops = model.stop_tokens
        self._noise = {
            (prompt, repeat): Noise(sampling.seed, prompts[prompt], repeat, model.device)
            for prompt, repeat in {row[:2] for row in rows}
        }
        # Logits are made a few rows at a time, and rows with the same random numbers share the most.
        self._order = sorted(range(len(rows)), key=rows.__getitem__)
        self._chunk = chunk

    def fill(
        self, samples: Samples, step: Step, head: Head, steered: bool, report: Callable[[float], None]
    ) -> None:
        drawn: list[list[int]] = [[] for _ in self._rows]
        totals = np.zeros((len(self._rows), 2))
        tokens, live = list(self._first), self._order
        for _ in range(self._sampling.tokens):
            states, stems, stem_of = step(tokens)
            waits: dict[tuple[int, int], Tensor] = {}
            for part in np.array_split(live, -(-len(live) // self._chunk)):
                logits = head.logits(states[part])
                chosen = self._draw(logits, [self._rows[n][:2] for n in part], waits)
                if self._measure and steered:
                    distinct, which = np.unique([stem_of[n] for n in part], return_inverse=True)
                    totals[part] += _against(logits, head.logits(stems[distinct]), which, chosen)
                elif self._measure:
                    totals[part, 0] += cross_entropy(logits, chosen, reduction="none").cpu().numpy()
                for n, token in zip(part, chosen.tolist(), strict=True):
                    tokens[n] = token
                    drawn[n].append(token)
            report(len(self._rows))
            if not (live := [n for n in live if tokens[n] not in self._stops]):
                break
        for row, text, total in zip(self._rows, drawn, totals, strict=True):
            place = row.condition, row.prompt, row.repeat
            samples.tokens[place] = tuple(text)
            if self._measure:
                samples.nll[place], samples.kl[place] = total / len(text)

    def _draw(
        self, logits: Tensor, streams: list[tuple[int, int]], waits: dict[tuple[int, int], Tensor]
    ) -> Tensor:
        if not self._sampling.temperature:
            return logits.argmax(-1)
        for stream in streams:
            if stream not in waits:
                waits[stream] = self._noise[stream].next(logits.shape[1])
        return draw(logits, torch.stack([waits[stream] for stream in streams]), self._sampling)


def _against(logits: Tensor, unsteered: Tensor, which: np.ndarray, tokens: Tensor) -> np.ndarray:
    """Each row's (NLL of its token, KL) against the unsteered logits `unsteered[which]`."""
    log_p = unsteered.log_softmax(-1)[which]
    nll = -log_p.gather(1, tokens[:, None])[:, 0]
    return torch.stack([nll, divergence(logits.log_softmax(-1), log_p)], 1).cpu().numpy()


def divergence(log_q: Tensor, log_p: Tensor) -> Tensor:
    """KL(q ‖ p) along the last axis."""
    return (log_q.exp() * (log_q - log_p)).sum(-1)
