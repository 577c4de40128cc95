"""Contrasting examples, and splits of them that never leak."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, overload

from trimtab.data.grouping import apportion, components, content_hash, fold, without_letters
from trimtab.errors import InputError
from trimtab.files import PathLike, staged_file


class Message(NamedTuple):
    """One turn of a conversation."""

    role: str
    content: str


Prompt = str | tuple[Message, ...]
Kind = Literal["completion", "prompt", "unpaired"]

_KINDS: dict[Kind, str] = {
    "completion": "differs in the completion",
    "prompt": "differs in the prompt",
    "unpaired": "has one side only",
}


@dataclass(frozen=True)
class Pair:
    """A prompt with a positive and a negative completion.

    Two whole texts have an empty prompt. Sides that differ in the prompt carry the negative side's in
    `negative_prompt`. An unpaired example leaves its other side empty. `origin` says where the pair
    was read, for error messages; it plays no part in equality.
    """

    prompt: Prompt
    positive: str
    negative: str
    group: str | None = None
    negative_prompt: Prompt | None = None
    origin: str = field(default="", compare=False)

    @property
    def kind(self) -> Kind:
        """Where the two sides differ."""
        if self.negative_prompt is not None:
            return "prompt"
        return "completion" if self.positive and self.negative else "unpaired"

    @cached_property
    def texts(self) -> tuple[str, str]:
        """The whole positive and negative texts, prompt included, with no chat markup."""
        other = self.prompt if self.negative_prompt is None else self.negative_prompt
        return _whole(self.prompt, self.positive), _whole(other, self.negative)

    @cached_property
    def key(self) -> str:
        """The same for duplicates, whatever their case, spacing and order of sides."""
        return content_hash(*sorted(map(fold, self.texts)))

    def swapped(self) -> "Pair":
        """The pair with its labels exchanged."""
        if self.negative_prompt is not None:
            return replace(self, prompt=self.negative_prompt, negative_prompt=self.prompt)
        return replace(self, positive=self.negative, negative=self.positive)

    def record(self) -> dict[str, Any]:
        """The pair as a JSON row that reads back to it."""
        row = {"prompt": _as_json(self.prompt), "positive": self.positive, "negative": self.negative}
        if self.negative_prompt is not None:
            row["negative_prompt"] = _as_json(self.negative_prompt)
        if self.group is not None:
            row["group"] = self.group
        if self.kind == "unpaired":
            row["kind"] = self.kind
        return row


@dataclass(frozen=True)
class Pairs:
    """A sequence of pairs of one kind."""

    rows: tuple[Pair, ...] = field(repr=False)
    name: str = field(default="pairs", compare=False)

    def __post_init__(self) -> None:
        kind = self.kind
        for pair in self.rows:
            if pair.kind != kind:
                raise InputError(
                    f"{pair.origin or self.name}: this pair {_KINDS[pair.kind]}, but the first "
                    f"{_KINDS[kind]}: keep each kind in a file of its own"
                )

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Pair]:
        return iter(self.rows)

    @overload
    def __getitem__(self, index: int) -> Pair: ...
    @overload
    def __getitem__(self, index: slice) -> "Pairs": ...
    def __getitem__(self, index: int | slice) -> "Pair | Pairs":
        return replace(self, rows=self.rows[index]) if isinstance(index, slice) else self.rows[index]

    @property
    def kind(self) -> Kind:
        """Where the sides of every pair differ."""
        return self.rows[0].kind if self.rows else "completion"

    @cached_property
    def units(self) -> list[int]:
        """Each pair's unit, numbered from 0: pairs linked by a group or as duplicates share one."""
        return components([pair.key] if pair.group is None else [pair.key, (pair.group,)] for pair in self)

    def split(self, *shares: float, seed: int = 0) -> tuple["Pairs", ...]:
        """Deal whole units into parts with these shares of them (two halves by default).

        The deal depends on the seed and the texts, not on row order. Unpaired rows are dealt side by side.
        """
        shares = shares or (0.5, 0.5)
        if not (min(shares) > 0 and abs(sum(shares) - 1) < 1e-6):
            raise InputError(f"shares must be positive and add up to 1, like 0.8 and 0.2; got {shares}")
        parts: list[list[int]] = [[] for _ in shares]
        for units in self._shuffled_units(seed):
            start = 0
            for part, count in zip(parts, apportion(len(units), shares), strict=True):
                part.extend(row for unit in units[start : start + count] for row in unit)
                start += count
        if not all(self._has_both_sides(part) for part in parts):
            raise InputError(
                f"{self.name}: {len(set(self.units))} independent examples are too few to split into "
                f"{len(shares)} parts that each hold both sides: add more (a group or duplicates count once)"
            )
        return tuple(self._take(part) for part in parts)

    def limit(self, n: int, seed: int = 0) -> "Pairs":
        """At most `n` pairs, from as many units as possible. A question keeps both of its letter orders."""
        if n >= len(self):
            return self
        queue = [
            (turn, place / len(units), bundle)
            for units in self._shuffled_units(seed)
            for place, unit in enumerate(units)
            for turn, bundle in enumerate(self._bundles(unit))
        ]
        kept: list[int] = []
        for _, _, bundle in sorted(queue, key=lambda entry: entry[:2]):
            if len(kept) + len(bundle) <= n:
                kept.extend(bundle)
        if not self._has_both_sides(kept):
            raise InputError(f"{self.name}: a limit of {n} leaves no whole contrast: raise it")
        return self._take(kept)

    def swapped(self) -> "Pairs":
        """The pairs with their labels exchanged."""
        return replace(self, rows=tuple(pair.swapped() for pair in self))

    def records(self) -> list[dict[str, Any]]:
        """JSON rows that `read_pairs` reads back to the same pairs."""
        return [pair.record() for pair in self]

    def save(self, path: PathLike) -> None:
        """Write the pairs as JSONL."""
        with staged_file(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in self.records())

    def digest(self) -> str:
        """A SHA-256 of the pairs' texts, groups and order; not of where they came from."""
        return content_hash(self.records())

    def _take(self, rows: Iterable[int]) -> "Pairs":
        return replace(self, rows=tuple(self.rows[row] for row in sorted(rows)))

    def _has_both_sides(self, rows: list[int]) -> bool:
        return any(self.rows[row].positive for row in rows) and any(self.rows[row].negative for row in rows)

    def _shuffled_units(self, seed: int) -> list[list[list[int]]]:
        """Row numbers as [stratum][unit][row], in seeded order. A stratum's units hold the same sides."""
        members = defaultdict(list)
        for row in sorted(range(len(self)), key=lambda row: content_hash(str(seed), self.rows[row].key)):
            members[self.units[row]].append(row)
        strata = defaultdict(list)
        # Ordered by a hash of its own, since a unit with many rows tends to own an early one.
        for rows in sorted(
            members.values(), key=lambda rows: content_hash(self.rows[rows[0]].key, str(seed))
        ):
            sides = frozenset((not self.rows[row].positive, not self.rows[row].negative) for row in rows)
            strata[sides].append(rows)
        return list(strata.values())

    def _bundles(self, unit: list[int]) -> list[list[int]]:
        """A unit's rows one by one, but with the letter orders of a question together."""
        copies: Counter[str] = Counter()
        bundles = defaultdict(list)
        for row in unit:
            pair = self.rows[row]
            copies[pair.key] += 1
            question = without_letters(pair.prompt) if isinstance(pair.prompt, str) else None
            lettered = question is not None and len(pair.positive) == len(pair.negative) == 1
            bundles[question if lettered else pair.key, copies[pair.key]].append(row)
        return list(bundles.values())


def _whole(prompt: Prompt, completion: str) -> str:
    turns = [prompt] if isinstance(prompt, str) else [message.content for message in prompt]
    return " ".join([*turns, completion]) if completion else ""


def _as_json(prompt: Prompt) -> Any:
    return prompt if isinstance(prompt, str) else [message._asdict() for message in prompt]
