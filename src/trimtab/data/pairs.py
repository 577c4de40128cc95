"""Contrasting examples, and splits of them that never leak."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Message(NamedTuple):
    role: str
    content: str


Prompt = str | tuple[Message, ...]
Kind = Literal["completion", "prompt", "unpaired"]


@dataclass(frozen=True)
class Pair:
    """A prompt with a positive and a negative completion.

    Two whole texts have an empty prompt. Sides that differ in the prompt carry the negative side's in
    `negative_prompt`. An unpaired example leaves its other side empty. `origin` says where the pair
    was read, for error messages.
    """

    prompt: Prompt
    positive: str
    negative: str
    group: str | None = None
    negative_prompt: Prompt | None = None
    origin: str = ""


@dataclass(frozen=True)
class Pairs:
    rows: tuple[Pair, ...]
    name: str = "pairs"

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.rows)
