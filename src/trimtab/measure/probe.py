"""What a vector does to the next-token distributions of fixed text: cheap, smooth and differentiable."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor

from trimtab.engine.batch import Batch, Line
from trimtab.engine.edits import Condition, Edit, condition
from trimtab.engine.sample import divergence
from trimtab.engine.workload import Workload
from trimtab.measure.cost import FreeText
from trimtab.models.model import Model
from trimtab.vectors.vector import Vector


class Probe:
    """A few hundred tokens of the model's own text, with its distributions at the sampling temperature."""

    def __init__(self, model: Model, lines: Sequence[Line], positions: str, temperature: float) -> None:
        self.model, self._temperature = model, temperature
        self._workload = Workload(model, [(line,) for line in lines], positions, apart=True)

    @staticmethod
    def over(text: FreeText, positions: str, lines: int = 12, tokens: int = 16) -> list["Probe"]:
        """The unsteered samples, cut to `tokens` each, as probes of `lines` lines."""
        samples = text.unsteered.tokens[0]
        every = [
            Line(prompt, samples[n, repeat][:tokens][:-1])
            for repeat in range(text.repeats)
            for n, prompt in enumerate(text.tokens)
        ]
        count = math.ceil(len(every) / lines)
        return [
            Probe(text.model, every[n::count], positions, text.sampling.temperature) for n in range(count)
        ]

    def _batch_log_probs(self, group: list[int], batch: Batch, edits: Condition) -> Tensor:
        tails = [len(self._workload.items[n][0].tail) for n in group]
        nodes = [node for tail, (path,) in zip(tails, batch.paths, strict=True) for node in path[-tail - 1 :]]
        return (batch.head.logits(batch.run([edits])[0, nodes]) / self._temperature).log_softmax(-1)

    def log_probs(self, edits: Condition) -> Tensor:
        """[token, vocabulary]"""
        parts = [self._batch_log_probs(*batch, edits) for batch in self._workload.batches("probing")]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    @cached_property
    def unsteered(self) -> Tensor:
        with torch.no_grad():
            return self.log_probs(())

    @torch.no_grad()
    def kl(self, vector: Vector) -> float:
        """KL per token of the steered model from the unsteered."""
        return float(divergence(self.log_probs(condition(vector)), self.unsteered).mean())

    @torch.no_grad()
    def share(self, vector: Vector, of: Vector) -> float:
        """How much of the change in log-probabilities that `of` makes, `vector` makes too."""
        p = self.unsteered.exp()
        ours, theirs = (self.log_probs(condition(v)) - self.log_probs(condition(v, -1)) for v in (vector, of))
        theirs -= (p * theirs).sum(-1, keepdim=True)
        return float((p * ours * theirs).sum() / (p * theirs**2).sum())

    def sensitivities(self, layer: int, draws: int, generator: torch.Generator) -> list[Tensor]:
        """Gradients [token, dim] at a layer, for each line and draw, of the log-probability of tokens drawn
        from the model. Their mean outer product is the Fisher matrix."""
        found = []
        for group, batch in self._workload.batches("probing"):
            with torch.enable_grad():
                step = torch.zeros(batch.size, self.model.width, device=self.model.device, requires_grad=True)
                log_p = self._batch_log_probs(group, batch, (Edit(layer, step),))
            cumulative = log_p.detach().exp().cumsum(-1)
            quantiles = (
                torch.rand(len(log_p), draws, generator=generator).to(log_p.device) * cumulative[:, -1:]
            )
            for tokens in torch.searchsorted(cumulative, quantiles).T:
                chosen = torch.zeros_like(log_p).scatter_(1, tokens[:, None], 1.0)
                (gradient,) = torch.autograd.grad(log_p, step, chosen, retain_graph=True)
                found += [gradient[path].cpu() for (path,) in batch.paths]
        return found


def scale_to(
    measure: Callable[[Vector], float], vector: Vector, target: float, tolerance: float = 0.1
) -> float:
    """The strength at which a measure that starts out quadratic, such as KL, reaches a target."""
    strength, power, last = 1.0, 2.0, None
    for _ in range(8):
        value = measure(vector * strength)
        value = 1e4 * target if math.isnan(value) else max(value, 1e-4 * target)
        if last:
            power = min(max(math.log(value / last[1]) / math.log(strength / last[0]), 1.0), 4.0)
        last = strength, value
        strength *= min(max((target / value) ** (1 / power), 0.1), 4.0)
        if abs(math.log(value / target)) < math.log1p(3 * tolerance):  # close enough for that step to land
            break
    return strength
