"""What every path offers: some token sequences, run under many conditions."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from torch import Tensor

from trimtab.engine.edits import Condition
from trimtab.models.text import Tokens


class Line(NamedTuple):
    """Tokens to run. With `response` positions, steering starts at the last token of the prompt."""

    prompt: Tokens
    tail: Tokens

    @property
    def tokens(self) -> Tokens:
        return self.prompt + self.tail


Item = tuple[Line, ...]  # lines that stay in one batch, such as the two sides of a pair


class Head(Protocol):
    """Turns a path's states into logits."""

    def logits(self, states: Tensor) -> Tensor:
        """[..., state] -> [..., vocabulary], in float32."""

    def pick(self, states: Tensor, tokens: Tensor) -> Tensor:
        """[condition, n, state] and n tokens -> the logit of each, [condition, n]."""


class Batch(Protocol):
    """A node is a steered token, which lines may share."""

    size: int  # how many nodes
    paths: list[list[list[int]]]  # for each line of each item, the nodes of its steered tokens
    head: Head

    def stream(self) -> Iterator[Tensor]:
        """The unsteered output [node, dim] of each layer in turn."""

    def run(self, conditions: Sequence[Condition]) -> Tensor:
        """The final states [condition, node, state]. Conditions come in the order of their forks."""
