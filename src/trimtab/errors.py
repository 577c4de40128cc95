"""The one error that means "the input is at fault"."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


class InputError(ValueError):
    """Bad input. The message is one line that names the cause; the command line exits 2 with it."""


def choose(what: str, name: str, choices: Mapping[str, T]) -> T:
    """Look a user's choice up, and name the alternatives when it is not one."""
    if name not in choices:
        raise InputError(f'unknown {what} "{name}": choose from {", ".join(choices)}')
    return choices[name]
