"""Read the activations of contrasting examples at every layer, in one pass."""

import numpy as np
import torch
from torch import Tensor

from trimtab.data import Pairs, read_pairs
from trimtab.engine.batch import Batch, Line
from trimtab.engine.memory import shrinking
from trimtab.engine.workload import Workload
from trimtab.errors import InputError, choose
from trimtab.models.model import Model
from trimtab.models.text import Encoded, encode_pairs, format_for, template_settings
from trimtab.vectors.activations import Activations

READS = {"last": lambda completion: 1, "mean": len}  # how many closing tokens are averaged
SAMPLE_BYTES = 2**29
SAMPLE_ROWS = 2000


@torch.no_grad()
def record(
    model: Model, pairs: Pairs, *, read: str = "last", format: str | None = None, seed: int = 0
) -> Activations:
    """Read each completion at its `last` token, or as the `mean` over its tokens.

    Means are streamed, so memory does not grow with the pairs; a seeded sample of rows is kept.
    """
    choose("read", read, READS)
    pairs = read_pairs(pairs)
    format = format_for(model, pairs, format)
    encoded = encode_pairs(model, pairs, format)
    capacity = min(SAMPLE_ROWS, SAMPLE_BYTES // (8 * model.depth * model.width))
    draw = sorted(range(len(pairs)), key=encoded.__getitem__ if pairs.kind != "unpaired" else int)
    draw = np.random.default_rng(seed).permutation(draw).tolist()
    kept = [sorted([n for n in draw if encoded[n][side]][:capacity]) for side in (0, 1)]
    if not all(kept):
        raise InputError(f"{pairs.name} needs both positive and negative examples")
    items = [tuple(Line(*side) for side in sides if side) for sides in encoded]
    workload = Workload(model, items, "all", keep=False)

    def everything() -> _Totals:
        totals = _Totals(model, encoded, kept, read)
        for group, batch in workload.batches("recording"):
            totals.add(group, batch)
        return totals

    totals = shrinking(model, everything)
    means = (
        totals.sums.cpu() / torch.tensor([sum(bool(sides[s]) for sides in encoded) for s in (0, 1)])[:, None]
    )
    if not means.isfinite().all():
        raise InputError(f"{model.name} gave NaN or infinite activations in {model.dtype}: try float32")
    first, second = (totals.moments / totals.tokens).cpu().unbind(1)
    units = pairs.units
    return Activations(
        difference=(means[:, 0] - means[:, 1]).float(),
        positive=totals.rows[0],
        negative=totals.rows[1],
        units=([units[n] for n in kept[0]], [units[n] for n in kept[1]]),
        paired=pairs.kind != "unpaired",
        residual_norms=(totals.norms / totals.tokens).float().cpu(),
        channel_std=(second - first**2).relu().sqrt().float(),
        model=model.identity,
        format=format,
        template=template_settings(format),
    )


class _Totals:
    def __init__(self, model: Model, encoded: list[Encoded], kept: list[list[int]], read: str) -> None:
        self._encoded, self._span = encoded, READS[read]
        self._slots = [{n: slot for slot, n in enumerate(side)} for side in kept]
        wide = torch.float32 if model.device.type == "mps" else torch.float64
        self.sums = torch.zeros(model.depth, 2, model.width, dtype=wide, device=model.device)
        self.moments = torch.zeros_like(self.sums)
        self.norms = torch.zeros_like(self.sums[:, 0, 0])
        self.tokens = 0
        self.rows = [torch.empty(model.depth, len(side), model.width) for side in kept]

    def add(self, group: list[int], batch: Batch) -> None:
        lines = [(n, s, side) for n in group for s, side in enumerate(self._encoded[n]) if side]
        paths = [path for item in batch.paths for path in item]
        spans = [path[-self._span(side.completion) :] for (*_, side), path in zip(lines, paths, strict=True)]
        device = self.sums.device
        nodes = torch.tensor([node for span in spans for node in span], device=device)
        offsets = torch.tensor([0, *map(len, spans[:-1])], device=device).cumsum(0)
        # The first position is left out of the norms: many models park a huge activation there.
        uses = np.bincount([node for path in paths for node in path[1:]], minlength=batch.size)
        weights = torch.from_numpy(uses).float().to(device)
        self.tokens += int(uses.sum())
        sides = torch.tensor([s for _, s, _ in lines], device=device)
        reads: list[Tensor] = []
        for layer, output in enumerate(batch.stream()):
            hidden = output.float()
            squares = hidden.square()
            self.norms[layer] += weights @ squares.sum(-1).sqrt()
            self.moments[layer] += torch.stack([weights @ hidden, weights @ squares])
            reads.append(torch.nn.functional.embedding_bag(nodes, hidden, offsets, mode="mean"))
            self.sums[layer].index_add_(0, sides, reads[-1].to(self.sums.dtype))
        rows = torch.stack(reads).cpu()
        for side, slots in enumerate(self._slots):
            found = [(slots[n], line) for line, (n, s, _) in enumerate(lines) if s == side and n in slots]
            self.rows[side][:, [slot for slot, _ in found]] = rows[:, [line for _, line in found]]
