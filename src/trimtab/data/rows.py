"""A row of any source, and its cells as text or as chat messages."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from trimtab.data import limits
from trimtab.data.pairs import Message, Prompt
from trimtab.errors import InputError

_SPEAKERS = {"human": "user", "gpt": "assistant", "model": "assistant"}
_FLATTENED_CHAT = re.compile(r"""\[\s*\{\s*["'](?:role|content|from)["']\s*:.*\}\s*\]\s*""", re.DOTALL)
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")


@lru_cache(maxsize=4096)
def column_name(header: object) -> str:
    """A header without differences of case and spacing: " Negated Claim" is "negated_claim"."""
    return "_".join(re.findall(r"[^\s_\-\ufeff\u200b]+", str(header).casefold()))


def is_blank(value: Any) -> bool:
    """Whether a cell holds nothing, or only white space."""
    return value is None or (isinstance(value, str) and not value.strip())


def excerpt(values: Iterable[object]) -> str:
    """A few values, quoted and cut short, for a one-line message."""
    shown = [f'"{" ".join(str(value)[:40].split())}"' for value in values]
    return ", ".join(shown[:8] + ["..."] * (len(shown) > 8))


@dataclass(frozen=True)
class Row:
    """Cells by column name, and where they were read, like "pairs.csv, row 14"."""

    origin: str
    cells: Mapping[str, Any]

    @classmethod
    def of(cls, origin: str, items: Iterable[tuple[object, Any]]) -> "Row":
        """A row from headers as the user wrote them, and their cells."""
        cells: dict[str, Any] = {}
        for header, value in items:
            name = column_name(header)
            if name and name in cells:
                raise InputError(f"{origin}: two columns are named {excerpt([name])}: rename one")
            cells[name] = value
        cells.pop("", None)
        return cls(origin, cells)

    def error(self, message: str) -> InputError:
        """An error that names this row."""
        return InputError(f"{self.origin}: {message}")

    def text(self, column: str, *, required: bool = True) -> str:
        """A cell as text, exactly as written. A blank optional cell is ""."""
        return self.as_text(self.cells.get(column), column, required=required)

    def prompt(self, column: str, *, required: bool = True) -> Prompt:
        """A cell that holds text, a chat message or a list of them."""
        value = self.cells.get(column)
        if isinstance(value, Mapping | Message):
            value = [value]
        if isinstance(value, list | tuple):
            return tuple(self._message(item, column) for item in value) or self.as_text(
                None, column, required
            )
        text = self.text(column, required=required)
        if _FLATTENED_CHAT.fullmatch(text):
            raise self.error(
                f'"{column}" holds chat messages flattened to text: keep them as lists, in JSONL'
            )
        return text

    def as_text(self, value: Any, column: str, required: bool = True) -> str:
        """A value from one of this row's cells as text."""
        if isinstance(value, str):
            limits.CELL_CHARACTERS.check(len(value), f'{self.origin}, "{column}"')
            if _NOT_TEXT.search(value):
                raise self.error(f'"{column}" holds a character that is not text: check the encoding')
        if is_blank(value):
            if required:
                raise self.error(f'"{column}" is {"empty" if column in self.cells else "missing"}')
            return ""
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float):
            if not math.isfinite(value):
                raise self.error(f'"{column}" is {value}, not text: fill the cell in or drop the row')
            return str(value).removesuffix(".0")
        if isinstance(value, str | int | Decimal):
            return str(value)
        raise self.error(f'"{column}" holds a {type(value).__name__}: store it as text')

    def _message(self, item: Any, column: str) -> Message:
        fields = item._asdict() if isinstance(item, Message) else item
        if isinstance(fields, Mapping):
            fields = Row.of(self.origin, fields.items()).cells
            role, content = fields.get("role", fields.get("from")), fields.get("content", fields.get("value"))
            if isinstance(content, list) and all(isinstance(p, Mapping) and "text" in p for p in content):
                content = "".join(self.as_text(part["text"], column) for part in content)
            if role is not None and content is not None:
                speaker = self.as_text(role, column).strip().lower()
                return Message(_SPEAKERS.get(speaker, speaker), self.as_text(content, column, required=False))
        raise self.error(f'"{column}" must be text, or messages that each have "role" and "content"')
