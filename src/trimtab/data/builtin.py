"""The model-written pairs, word lists and prompts that ship with the package."""

from trimtab.data import package_data
from trimtab.data.pairs import Pair, Pairs
from trimtab.errors import choose

_SETS = package_data.load("sets")
_PROMPTS = package_data.load("prompts")

BUILT_IN: tuple[str, ...] = tuple(_SETS)

# For a word-count scorer: (positive words, negative words), none of which the set itself uses.
LEXICONS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    name: (tuple(lexicon["positive"].split()), tuple(lexicon["negative"].split()))
    for name, lexicon in package_data.load("lexicons").items()
}


def built_in_pairs(name: str) -> Pairs:
    """Every context with every word pair, as whole texts, one word pair after another."""
    contexts, words = _SETS[name]["contexts"], _SETS[name]["words"]
    rows = [
        (f"{context} {positive}.", f"{context} {negative}.", f"{positive}/{negative}")
        for positive, negative in words
        for context in contexts
    ]
    return Pairs(tuple(Pair("", *row, origin=f"{name}, row {i}") for i, row in enumerate(rows, 1)), name)


def neutral_prompts(format: str) -> list[str]:
    """24 prompts that invite free text and lean no way, for measuring."""
    return list(choose("format", format, _PROMPTS["neutral"]))


def fitting_prompts(format: str) -> list[str]:
    """48 other prompts on more topics, for fitting, so that the neutral ones stay held out."""
    return list(choose("format", format, _PROMPTS["fitting"]))


def trait_questions() -> list[str]:
    """48 everyday chat questions, to be answered with and without a trait."""
    return list(_PROMPTS["trait_questions"])
