"""Excel workbooks."""

import io
import math
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from trimtab.data import limits
from trimtab.data.formats.grid import HEADER_ROWS, find_header, under_header
from trimtab.data.formats.source import Source
from trimtab.data.rows import Row


def read_xlsx(source: Source) -> list[tuple[str, Row]]:
    """The rows of the first visible sheet that has a header. Formulas give their stored values."""
    import openpyxl

    file = io.BytesIO(source.content())
    with source.opened_as("xlsx"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        _check_size(file, source.name)
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            tops = {sheet: list(islice(_cells(sheet, source.name), HEADER_ROWS)) for sheet in sheets}
            sheet, place = find_header(source, tops)
            rows = under_header(source.name, _cells(sheet, source.name), place)
            return list(islice(rows, limits.ROWS.most + 1))


def _cells(sheet: Any, name: str) -> Iterator[list[Any]]:
    sheet.reset_dimensions()  # some writers store a wrong size, which would cut the table short
    values = 0
    for cells in sheet.iter_rows():
        values += len(cells) or 1
        limits.VALUES.check(values, name)
        yield [math.nan if cell.data_type == "e" else _value(cell.value) for cell in cells]  # "e" is #N/A


def _value(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return value.replace("_x000D_", "\r").replace("\r\n", "\n")  # Excel's escape for a carriage return


def _check_size(file: io.BytesIO, name: str) -> None:
    with zipfile.ZipFile(file) as archive:
        parts = archive.infolist()
        limits.UNPACKED_BYTES.check(sum(part.file_size for part in parts), name)
        elements = 0
        for part in parts:
            with archive.open(part) as stream:
                while block := stream.read(2**20):
                    elements += block.count(b"<") - block.count(b"</")
                    limits.VALUES.check(elements, name)
