"""Contrasting examples: reading, splitting and rendering them. Nothing here imports torch."""

from trimtab.data.builtin import BUILT_IN, LEXICONS, fitting_prompts, neutral_prompts, trait_questions
from trimtab.data.pairs import Message, Pair, Pairs, Prompt
from trimtab.data.read import read_pairs
from trimtab.data.render import ANSWER_LEAD, as_chat, as_plain, join

__all__ = [
    "ANSWER_LEAD",
    "BUILT_IN",
    "LEXICONS",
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
    "trait_questions",
]
