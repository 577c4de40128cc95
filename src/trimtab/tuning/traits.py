"""Pairs from two words: a chat model answers the same questions under each as an instruction."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from trimtab.data import Message, Pair, Pairs, Prompt, trait_questions
from trimtab.engine.nucleus import Sampling
from trimtab.engine.sample import sample
from trimtab.engine.score import Scores, Term
from trimtab.errors import InputError
from trimtab.measure.cost import FreeText, over_prompts
from trimtab.measure.gauges import PropensityGauge
from trimtab.measure.scorers import Scorer
from trimtab.models.model import Model
from trimtab.models.text import Side, decode, encode_prompts
from trimtab.stats import mean_interval

ANSWER_TOKENS = 32
ANSWERS = 4  # to each question: sampled answers differ in far more than the trait


@dataclass(frozen=True)
class Trait:
    positive: str
    negative: str

    def __post_init__(self) -> None:
        if not self.positive.strip() or not self.negative.strip() or self.positive == self.negative:
            raise InputError('give a trait and a different opposite, such as "cheerful" and "gloomy"')


def instructed(question: Prompt, trait: str) -> Prompt:
    """The instruction goes in the user's turn, which every chat template has."""
    if isinstance(question, str):
        return f"{question}\n\nGive a very {trait} answer. Sound {trait} from the first word."
    return (*question[:-1], Message(question[-1].role, str(instructed(question[-1].content, trait))))


def trait_pairs(model: Model, trait: Trait, seed: int = 0) -> Pairs:
    """The answers under each instruction, as the two completions of the bare question."""
    if not model.tokenizer.chat_template:
        raise InputError(
            f"--trait needs a chat model, and {model.name} has no chat template: give pairs instead"
        )
    questions = trait_questions()
    asked = [
        instructed(question, side) for question in questions for side in (trait.positive, trait.negative)
    ]
    prompts = encode_prompts(model, asked, "chat", ANSWER_TOKENS)
    drawn = sample(model, prompts, [()], Sampling(ANSWER_TOKENS, seed=seed), ANSWERS).tokens[0]
    answers = [[decode(model, tokens).replace("\0", "").strip() for tokens in row] for row in drawn]
    rows = dict.fromkeys(
        Pair(question, positive, negative, group=f"question {n + 1}")
        for n, question in enumerate(questions)
        for positive, negative in zip(answers[2 * n], answers[2 * n + 1], strict=True)
    )
    usable = tuple(row for row in rows if row.positive and row.negative and row.positive != row.negative)
    return Pairs(usable, f"{trait.positive} against {trait.negative}")


def prompting_baseline(
    trait: Trait, gauge: PropensityGauge, text: FreeText, scorer: Scorer | None
) -> dict[str, Any]:
    """Effect and cost of just asking. Both sides were written under instructions, which blurs the effect."""
    model = text.model
    asked = Pairs(
        tuple(replace(pair, prompt=instructed(pair.prompt, trait.positive)) for pair in gauge.pairs)
    )
    gains = PropensityGauge(model, asked, "chat", "response").unsteered - gauge.unsteered
    sides = [
        FreeText(
            model, [instructed(prompt, side) for prompt in text.prompts], "chat", seed=text.sampling.seed
        )
        for side in (trait.positive, trait.negative)
    ]
    drawn = np.stack([side.unsteered.tokens[0] for side in sides])
    terms = [
        (Term(Side(text.tokens[at[1]], tokens), 0, -1 / len(tokens)),) for at, tokens in np.ndenumerate(drawn)
    ]
    nll = Scores(model, terms, "response", keep=False).under([()])[0].numpy().reshape(drawn.shape)
    baseline = mean_interval(gains, gauge.units).named("effect")
    baseline |= over_prompts(nll.mean(0) - text.unsteered.nll[0]).named("cost")
    if scorer:
        up, down = (
            scorer(side.texts(side.unsteered).ravel().tolist()).reshape(drawn.shape[1:]) for side in sides
        )
        baseline |= over_prompts(up - down).named("text_effect")
    return baseline
