"""CSV and TSV."""

import csv
import io
from collections.abc import Iterator
from itertools import islice

from trimtab.data import limits
from trimtab.data.formats.grid import HEADER_ROWS, find_header, under_header
from trimtab.data.formats.source import Source
from trimtab.data.rows import Row
from trimtab.errors import InputError

_HEADER_CHARACTERS = 2**16  # under the csv module's limit for a cell, so that looking cannot fail


def read_delimited(source: Source) -> Iterator[tuple[str, Row]]:
    """The rows of a text table. Its delimiter is the one under which a header appears."""
    text = source.text()
    start = text[:_HEADER_CHARACTERS]
    tops = {
        delimiter: list(islice(csv.reader(io.StringIO(start), delimiter=delimiter), HEADER_ROWS))
        for delimiter in (",;\t|" if source.path.suffix.lower() == ".csv" else "\t,;|")
    }
    delimiter, place = find_header(source, tops)
    limits.VALUES.check(text.count(delimiter) + text.count("\n"), source.name)
    return under_header(
        source.name, _cells(source.name, text, delimiter, tops[delimiter][place], place), place
    )


def _cells(name: str, text: str, delimiter: str, header: list[str], place: int) -> Iterator[list[str]]:
    # A space before a completion can be meant. It is layout only if the header has such spaces too.
    padded = any(cell.startswith(" ") for cell in header[1:]) or all(cell.endswith(" ") for cell in header)
    width = max(i for i, cell in enumerate(header, 1) if cell.strip())
    quote = None if delimiter == "\t" and not _is_quoted(text) else '"'
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, quotechar=quote, skipinitialspace=padded, strict=True
    )
    number = 0
    try:
        for number, cells in enumerate(reader, 1):
            if number > place and "".join(cells[width:]).strip():
                raise InputError(
                    f"{name}, row {number}: more cells than the header's {width}: "
                    f"put double quotes around text that holds {delimiter!r}"
                )
            yield [cell.strip() for cell in cells] if padded else cells
    except csv.Error as error:
        raise InputError(
            f'{name}, row {number + 1}: {error}: close every quoted cell, and write a quote inside one as ""'
        ) from None


def _is_quoted(text: str) -> bool:
    """Spreadsheets quote TSV cells as CSV does. Scripts do not, and then a quote is a character."""
    try:
        return all(True for _ in csv.reader(io.StringIO(text), delimiter="\t", strict=True))
    except csv.Error:
        return False
