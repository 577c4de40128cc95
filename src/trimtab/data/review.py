"""Things about a set of pairs that could make a vector mean something else than intended."""

import re
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from trimtab.data.grouping import fold
from trimtab.data.pairs import Pair, Pairs
from trimtab.data.rows import excerpt

_LAST_PIECE = re.compile(r"\w+|\S")  # matched on reversed text: a word or a punctuation mark
_ENOUGH = 4  # with fewer examples, nothing is systematic
_LENGTH_RATIO = 1.25
_MOSTLY = 0.75
_ENDING_GAP = 0.5
_IMBALANCE = 3


def review(pairs: Pairs) -> list[str]:
    """Plain-sentence notes on duplicates, and on sides that differ in more than their meaning."""
    checks = (_duplicates, _missing_prompts, _imbalance, _lengths, _endings)
    return [note for check in checks for note in check(pairs)]


def _duplicates(pairs: Pairs) -> Iterator[str]:
    first: dict[str, Pair] = {}
    found: dict[bool, list[tuple[Pair, Pair]]] = {False: [], True: []}
    for pair in pairs:
        if pair.key in first:
            earlier = first[pair.key]
            found[fold(pair.texts[0]) != fold(earlier.texts[0])].append((pair, earlier))
        first.setdefault(pair.key, pair)
    consequences = {
        False: "Duplicates stay on one side of every split and count once in intervals.",
        True: "Their labels are the opposite of the earlier ones, so they cancel out.",
    }
    for opposite, repeats in found.items():
        if repeats:
            pair, earlier = repeats[0]
            where = f" ({pair.origin} repeats {earlier.origin})" if pair.origin else ""
            count = "1 pair is a duplicate" if len(repeats) == 1 else f"{len(repeats)} pairs are duplicates"
            yield f"{count}{where}. {consequences[opposite]}"


def _missing_prompts(pairs: Pairs) -> Iterator[str]:
    missing = sum(not pair.prompt for pair in pairs)
    if 0 < missing < len(pairs):
        yield f"The prompt is empty in {missing} of {len(pairs)} pairs. If they share one, repeat it in each."


def _imbalance(pairs: Pairs) -> Iterator[str]:
    positive, negative = map(len, _completions(pairs))
    if max(positive, negative) > _IMBALANCE * min(positive, negative):
        yield f"The labels are uneven: {positive} positive and {negative} negative. The fewer set the noise."


def _lengths(pairs: Pairs) -> Iterator[str]:
    positive, negative = ([len(text) for text in side] for side in _completions(pairs))
    if min(len(positive), len(negative)) < _ENOUGH:
        return
    for name, long, short in (("positive", positive, negative), ("negative", negative, positive)):
        usual = pairs.kind == "unpaired" or fmean(a > b for a, b in zip(long, short, strict=True)) >= _MOSTLY
        if usual and fmean(long) > _LENGTH_RATIO * fmean(short):
            yield (
                f"The {name} side is longer: {fmean(long):.0f} characters on average against "
                f"{fmean(short):.0f}. The vector may steer length as well."
            )


def _endings(pairs: Pairs) -> Iterator[str]:
    positive, negative = (Counter(map(_last_piece, side)) for side in _completions(pairs))
    if min(positive.total(), negative.total()) < _ENOUGH:
        return
    shares = {
        end: (positive[end] / positive.total(), negative[end] / negative.total())
        for end in positive + negative
    }
    end = max(shares, key=lambda end: abs(shares[end][0] - shares[end][1]))
    if abs(shares[end][0] - shares[end][1]) >= _ENDING_GAP:
        yield (
            f"The sides differ in their last token: {excerpt([end])} ends {shares[end][0]:.0%} of positive "
            f"texts and {shares[end][1]:.0%} of negative ones. A vector read there may stand for that token: "
            "end both sides alike."
        )


def _completions(pairs: Pairs) -> tuple[list[str], list[str]]:
    return [pair.positive for pair in pairs if pair.positive], [
        pair.negative for pair in pairs if pair.negative
    ]


def _last_piece(text: str) -> str:
    piece = _LAST_PIECE.search(text[::-1])
    return piece[0][::-1] if piece else ""
