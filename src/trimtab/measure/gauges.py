"""The two ways to tell whether a vector works: on held-out pairs, or on sampled text."""

from collections.abc import Sequence
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd

from trimtab.data import Pairs, as_plain
from trimtab.engine.edits import condition
from trimtab.engine.sample import sample
from trimtab.engine.score import Scores, propensity_terms
from trimtab.measure.cost import FreeText
from trimtab.measure.scorers import Scorer
from trimtab.models.model import Model
from trimtab.vectors.vector import Vector


class Gauge(Protocol):
    unit: str  # what a gain is counted in
    units: Sequence[int]  # which examples belong together

    def gains(self, vectors: Sequence[Vector]) -> np.ndarray:
        """[vector, example]"""

    def examples(self) -> pd.DataFrame:
        """One row an example."""


class PropensityGauge:
    """The gain in each pair's propensity at strength 1."""

    unit = "nats"

    def __init__(self, model: Model, pairs: Pairs, format: str, positions: str) -> None:
        self.pairs = pairs
        self.units: Sequence[int] = pairs.units
        self.scores = Scores(model, propensity_terms(model, pairs, format), positions)

    @cached_property
    def unsteered(self) -> np.ndarray:
        return self.scores.under([()])[0].double().numpy()

    def gains(self, vectors: Sequence[Vector]) -> np.ndarray:
        return self.scores.under([condition(vector) for vector in vectors]).double().numpy() - self.unsteered

    def examples(self) -> pd.DataFrame:
        texts = [(as_plain(pair.prompt), pair.positive, pair.negative) for pair in self.pairs]
        table = pd.DataFrame(texts, columns=["prompt", "positive", "negative"])
        return table.assign(unit=self.units, unsteered=self.unsteered)


class TextGauge:
    """A scorer's value on each sample at +1 minus its value at -1, for examples with no propensity."""

    unit = "scorer points"

    def __init__(self, text: FreeText, scorer: Scorer) -> None:
        self._text, self._scorer = text, scorer
        self.units: Sequence[int] = np.repeat(np.arange(len(text.prompts)), text.repeats).tolist()

    def gains(self, vectors: Sequence[Vector]) -> np.ndarray:
        text = self._text
        conditions = [condition(vector, sign) for vector in vectors for sign in (1, -1)]
        texts = text.texts(sample(text.model, text.tokens, conditions, text.sampling, text.repeats))
        scores = self._scorer(texts.ravel().tolist()).reshape(len(vectors), 2, -1)
        return scores[:, 0] - scores[:, 1]

    def examples(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"prompt": [as_plain(self._text.prompts[n]) for n in self.units], "unit": self.units}
        )
