"""The three verdicts, and the bounds that separate them."""

from trimtab.data import Pairs
from trimtab.errors import InputError

STEERABLE, WEAK, NOT_STEERABLE = "steerable", "weak", "not steerable"
CLEAR = 0.1  # nats: the lower bound that a steerable effect must pass
ROUNDING = 0.01  # nats: half precision alone moves slopes by about 0.003
MIN_UNITS = 12


def grade(lower_bound: float) -> str:
    """NaN passes no bound."""
    return STEERABLE if lower_bound > CLEAR else WEAK if lower_bound > ROUNDING else NOT_STEERABLE


def check_enough(pairs: Pairs) -> None:
    if (units := len(set(pairs.units))) < MIN_UNITS:
        raise InputError(
            f"{pairs.name} has too few pairs: {units} independent, and a verdict needs at least {MIN_UNITS} "
            "(a group, or a set of duplicates, counts once)"
        )
