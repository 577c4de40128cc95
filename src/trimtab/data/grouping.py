"""Telling which examples belong together, and dealing them out by content rather than by position."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

# A choice's label at the start of a line, as in " (B) No".
CHOICE_LABEL = re.compile(r"^[ \t]*\(([A-Z])\)[ \t]*", re.MULTILINE)


def fold(text: str) -> str:
    """The text without differences of case, spacing or Unicode composition."""
    return "".join(unicodedata.normalize("NFC", text).casefold().split())


def without_letters(question: str) -> str | None:
    """What a lettered question says, whatever the order of its choices. None if it has no choices."""
    text, choices = CHOICE_LABEL.subn("", question)
    return "\n".join(sorted(map(fold, text.splitlines()))) if choices > 1 else None


def content_hash(*values: object) -> str:
    """A SHA-256 of JSON values: the same in every process and on every machine."""
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()


def draw(count: int, *values: object) -> int:
    """A number below `count` that looks random and depends on the values alone."""
    return int(content_hash(*values), 16) % count


def components(items: Iterable[Sequence[Hashable]]) -> list[int]:
    """Number items from 0 so that those linked by a chain of shared keys have the same number."""
    parent: dict[Hashable, Hashable] = {}

    def root(key: Hashable) -> Hashable:
        while parent.setdefault(key, key) != key:
            parent[key] = parent[parent[key]]
            key = parent[key]
        return key

    firsts = []
    for first, *others in items:
        firsts.append(first)
        for key in others:
            parent[root(first)] = root(key)
    numbers: dict[Hashable, int] = {}
    return [numbers.setdefault(root(key), len(numbers)) for key in firsts]


def apportion(total: int, shares: Sequence[float]) -> list[int]:
    """Whole numbers that add up to `total`. What rounding leaves goes to empty parts, then by remainder."""
    counts = [int(share * total) for share in shares]
    needy = sorted(range(len(shares)), key=lambda i: (counts[i] > 0, counts[i] - shares[i] * total))
    for i in needy[: total - sum(counts)]:
        counts[i] += 1
    return counts
