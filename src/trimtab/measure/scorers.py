"""Scorers: how much of a trait each text shows."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from trimtab.data import LEXICONS
from trimtab.errors import InputError

Scorer = Callable[[Sequence[str]], np.ndarray]
ScorerSpec = str | Callable[[str], float]


def load_scorer(spec: ScorerSpec) -> Scorer:
    """From "vader", a built-in word list's name, a text classifier (`NAME` or `NAME:LABEL`), or a
    function from one text to a number."""
    if callable(spec):
        return partial(_each, spec)
    if spec == "vader":
        from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

        analyser = SentimentIntensityAnalyzer()
        return partial(_each, lambda text: analyser.polarity_scores(text)["compound"])
    if spec in LEXICONS:
        positive, negative = map(set, LEXICONS[spec])
        return partial(_each, partial(_count_words, positive, negative))
    return _classifier(spec)


def scorer_name(spec: ScorerSpec) -> str:
    return spec if isinstance(spec, str) else getattr(spec, "__name__", type(spec).__name__)


def _each(score: Callable[[str], float], texts: Sequence[str]) -> np.ndarray:
    scores = [score(text) for text in texts]
    for value in scores:
        if not hasattr(value, "__float__") or not np.isfinite(float(value)):
            raise InputError(f"the scorer returned {value!r}: it must give one finite number for one text")
    return np.array(scores, dtype=float)


def _count_words(positive: set[str], negative: set[str], text: str) -> float:
    """+1 or -1 for the side with more distinct words in the text, so that repeating one gains nothing."""
    words = set(re.findall(r"[a-z]+", text.lower()))
    return float(np.sign(len(words & positive) - len(words & negative)))


def _classifier(spec: str) -> Scorer:
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    name, _, label = spec.partition(":")
    try:
        tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
        classifier, report = AutoModelForSequenceClassification.from_pretrained(
            name, trust_remote_code=False, output_loading_info=True
        )
    except Exception as error:  # the hub and transformers each raise types of their own
        raise InputError(f'unknown scorer "{name}": give "vader" or a text classifier on the hub') from error
    if report["missing_keys"]:
        raise InputError(f"scorer {name} is not a trained text classifier")
    labels = {text.lower(): int(n) for n, text in classifier.config.id2label.items()}
    if (label or len(labels) > 2) and (label or "positive").lower() not in labels:
        raise InputError(
            f"say which label of {name} to score, as in {name}:LABEL; it has {', '.join(labels)}"
        )
    return partial(
        _classify, classifier, tokenizer, labels.get((label or "positive").lower(), len(labels) - 1)
    )


@torch.no_grad()
def _classify(classifier: Any, tokenizer: Any, label: int, texts: Sequence[str]) -> np.ndarray:
    """2 p(label) - 1, from -1 to 1 like VADER; a model with one output gives that output."""
    parts = []
    for start in range(0, len(texts), 64):
        inputs = tokenizer(
            list(texts[start : start + 64]), padding=True, truncation=True, return_tensors="pt"
        )
        logits = classifier(**inputs).logits.float()
        parts.append(logits[:, 0] if logits.shape[1] == 1 else 2 * logits.softmax(-1)[:, label] - 1)
    return torch.cat(parts).double().numpy()
