"""What a vector does to free text, measured on samples."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from trimtab.data import Prompt
from trimtab.engine.edits import condition
from trimtab.engine.nucleus import Sampling
from trimtab.engine.sample import Samples, sample
from trimtab.measure.scorers import Scorer
from trimtab.models.model import Model
from trimtab.models.text import Tokens, decode, encode_prompts
from trimtab.stats import Estimate, mean_interval
from trimtab.vectors.vector import Vector

REPORTED_SAMPLES = 96  # in each direction
LOOPING = 0.1  # the rise in the share of repeated trigrams that disqualifies a setting


def repeated_share(tokens: Tokens) -> float:
    """The share of a text's trigrams that came before in it."""
    trigrams = [tokens[n : n + 3] for n in range(len(tokens) - 2)]
    return 1 - len(set(trigrams)) / len(trigrams) if trigrams else 0.0


@dataclass(frozen=True)
class Outcome:
    """Samples at +1 and at -1, set against unsteered ones drawn with the same random numbers."""

    texts: np.ndarray  # [direction, prompt, repeat]
    extra_nll: np.ndarray  # likewise, in nats per token under the unsteered model
    kl: float
    repetition: float  # the rise in the share of repeated trigrams, in the worse direction

    @property
    def cost(self) -> Estimate:
        return over_prompts(self.extra_nll.mean(0))

    def within(self, budget: float) -> bool:
        """A loop is cheap in nats, so it is ruled out by itself. NaN is within no budget."""
        return bool(self.extra_nll.mean() <= budget and self.repetition < LOOPING)

    def gaps(self, scorer: Scorer) -> np.ndarray:
        """Each sample's score at +1 minus its score at -1, [prompt, repeat]. The mean is the text effect."""
        up, down = scorer(self.texts.ravel().tolist()).reshape(self.texts.shape)
        return up - down


def over_prompts(values: np.ndarray) -> Estimate:
    """The mean of [prompt, repeat] values. Prompts are the units, where there are enough of them."""
    return mean_interval(values.ravel(), np.indices(values.shape)[0].ravel() if len(values) >= 8 else None)


class FreeText:
    """Prompts that invite free text, each sampled often enough to give `samples` in a direction."""

    def __init__(
        self,
        model: Model,
        prompts: Sequence[Prompt],
        format: str,
        samples: int = REPORTED_SAMPLES,
        seed: int = 0,
    ) -> None:
        self.model, self.prompts, self.sampling = model, prompts, Sampling(seed=seed)
        self.tokens = encode_prompts(model, prompts, format, self.sampling.tokens)
        self.repeats = math.ceil(samples / len(prompts))

    @cached_property
    def unsteered(self) -> Samples:
        return sample(self.model, self.tokens, [()], self.sampling, self.repeats, measure=True)

    def texts(self, samples: Samples) -> np.ndarray:
        texts = np.empty(samples.tokens.shape, object)
        for place, tokens in np.ndenumerate(samples.tokens):
            texts[place] = decode(self.model, tokens, self.tokens[place[1]])
        return texts

    def outcomes(self, vectors: Sequence[Vector]) -> list[Outcome]:
        """Sample every vector in both directions."""
        conditions = [condition(vector, sign) for vector in vectors for sign in (1, -1)]
        steered = sample(self.model, self.tokens, conditions, self.sampling, self.repeats, measure=True)
        shares = np.vectorize(repeated_share, otypes=[float])
        repetition = shares(steered.tokens).mean((1, 2)) - shares(self.unsteered.tokens).mean()
        texts, extra = self.texts(steered), steered.nll - self.unsteered.nll
        both = [slice(n, n + 2) for n in range(0, len(conditions), 2)]
        return [
            Outcome(texts[s], extra[s], float(steered.kl[s].mean()), float(repetition[s].max())) for s in both
        ]
