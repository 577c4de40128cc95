"""Contrasting examples: reading, splitting and rendering them. Nothing here imports torch."""

from trimtab.data.builtin import BUILT_IN, LEXICONS, fitting_prompts, neutral_prompts, trait_questions
from trimtab.data.datasets import DATASETS, Dataset
from trimtab.data.pairs import Message, Pair, Pairs, Prompt
from trimtab.data.read import read_pairs, read_prompts
from trimtab.data.render import ANSWER_LEAD, as_chat, as_plain, join
from trimtab.data.review import review

__all__ = [
    "ANSWER_LEAD",
    "BUILT_IN",
    "DATASETS",
    "LEXICONS",
    "Dataset",
    "Message",
    "Pair",
    "Pairs",
    "Prompt",
    "as_chat",
    "as_plain",
    "fitting_prompts",
    "join",
    "neutral_prompts",
    "read_pairs",
    "read_prompts",
    "review",
    "trait_questions",
]
