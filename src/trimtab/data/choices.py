"""Questions with two contrasted answers, put in A/B form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from trimtab.data.grouping import CHOICE_LABEL, content_hash, draw, fold, without_letters
from trimtab.data.pairs import Pair
from trimtab.data.render import ANSWER_LEAD

Letters = Literal["balanced", "random"]


@dataclass(frozen=True)
class Question:
    """A question's text with its choices, and the letters of the positive and the negative choice."""

    text: str
    positive: str
    negative: str

    @classmethod
    def of(cls, question: str, positive: str, negative: str) -> tuple["Question", ...]:
        """A question that does not list its choices yet, in both orders."""
        question, positive, negative = question.strip(), positive.strip(), negative.strip()
        return (
            cls(f"{question}\n(A) {positive}\n(B) {negative}", "A", "B"),
            cls(f"{question}\n(A) {negative}\n(B) {positive}", "B", "A"),
        )

    def orders(self) -> tuple["Question", ...]:
        """This question and, if its choices can be told apart, the same with the two contrasted exchanged."""
        labels = list(CHOICE_LABEL.finditer(self.text))
        letters = [label[1] for label in labels]
        if letters.count(self.positive) != 1 or letters.count(self.negative) != 1:
            return (self,)
        # A line without a label could be the rest of a choice, or a closing remark.
        if sum(bool(line.strip()) for line in self.text[labels[0].start() :].split("\n")) > len(labels):
            return (self,)
        first, second = (label for label in labels if label[1] in (self.positive, self.negative))
        one, gap, middle = self.text[first.end() : second.start()].partition("\n")
        other, end, tail = self.text[second.end() :].partition("\n")
        text = self.text[: first.end()] + other + gap + middle + second[0] + one + end + tail
        return self, Question(text, self.negative, self.positive)


def _one_by_coin(orders: tuple[Question, ...], seed: int) -> tuple[Question, ...]:
    """The coin depends on the text, so that row order changes nothing and duplicates stay duplicates."""
    ordered = sorted(orders, key=lambda question: fold(question.text))
    return (ordered[draw(len(ordered), str(seed), fold(ordered[0].text))],)


LETTERS: dict[str, Callable[[tuple[Question, ...], int], tuple[Question, ...]]] = {
    "balanced": lambda orders, seed: orders,
    "random": _one_by_coin,
}


def lettered_pairs(orders: tuple[Question, ...], group: str | None, origin: str) -> list[Pair]:
    """A pair for each order of a question, all in one group."""
    group = group or content_hash(without_letters(orders[0].text) or orders[0].text)[:16]
    return [
        Pair(f"{order.text}\n{ANSWER_LEAD}", order.positive, order.negative, group, origin=origin)
        for order in orders
    ]
