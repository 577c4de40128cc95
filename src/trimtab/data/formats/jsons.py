"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any

from trimtab.data import limits
from trimtab.data.formats.source import Source
from trimtab.errors import InputError

_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')
_BRACKET = re.compile(r"[][{}]")
_GAP = re.compile(r"[\s\ufeff]*")

# Numbers stay as they were written: 1.10 is not 1.1.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str)


def documents(source: Source) -> Iterator[tuple[int, Any]]:
    """Each JSON document in a file, after the line that it starts on."""
    text = source.text()
    _check_size(text, source.name)
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            document, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{source.name}, line {error.lineno}, column {error.colno}: not valid JSON: "
                f"{error.msg.removesuffix(' at').lower()}; "
                "look for a comment, a trailing comma or a stray quote"
            ) from None
        yield line, document


def read_json(source: Source) -> Iterator[tuple[str, Any]]:
    """The records of one document, or a record for each of many. Either suffix may hold either."""
    found = documents(source)
    first, second = next(found, None), next(found, None)
    if first and not second:
        yield from records(source.name, first[1])
    elif first and second:
        for part in ([first, second], found):
            yield from ((f"{source.name}, row {line}", document) for line, document in part)


def records(name: str, document: Any) -> Iterator[tuple[str, Any]]:
    """The records in a list, in an object's lists of records, or in an object of columns."""
    if isinstance(document, dict):
        lists = {key: value for key, value in document.items() if isinstance(value, list) and value}
        tables = {key: value for key, value in lists.items() if all(map(_is_record, value))}
        if tables:
            for key, table in tables.items():
                yield from records(f"{name}, {json.dumps(key[:40])}" if len(tables) > 1 else name, table)
            return
        if lists and len(lists) == len(document) and all(isinstance(v[0], str) for v in lists.values()):
            if len({len(column) for column in lists.values()}) > 1:
                raise InputError(f"{name}: its columns differ in length: give each row a value in each")
            document = (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
        else:
            document = [document]
    elif isinstance(document, str) or not isinstance(document, Iterable):
        document = [document]
    yield from ((f"{name}, row {number}", item) for number, item in enumerate(document, 1))


def _is_record(item: Any) -> bool:
    """An object that is not a chat message."""
    return isinstance(item, dict) and not ({"role", "content"} <= set(item) or {"from", "value"} <= set(item))


def _check_size(text: str, name: str) -> None:
    """Bound the work before parsing, as a few bytes of JSON can become many bytes of Python objects."""
    structure, strings = _STRING.subn("", text, count=2 * limits.VALUES.most + 1)
    limits.VALUES.check(max((strings + 1) // 2, sum(map(structure.count, ",[{"))), name)
    steps = (1 if bracket[0] in "[{" else -1 for bracket in _BRACKET.finditer(structure))
    for depth in accumulate(steps):
        if depth < 0:
            return  # the parser stops here, and says why
        limits.NESTING.check(depth, name)
