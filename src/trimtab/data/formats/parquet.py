"""Parquet."""

from collections.abc import Iterator
from typing import Any

from trimtab.data import limits
from trimtab.data.formats.source import Source


def read_parquet(source: Source) -> Iterator[tuple[str, dict[str, Any]]]:
    """The rows of a Parquet file."""
    import pyarrow
    import pyarrow.parquet

    content = pyarrow.py_buffer(source.content())
    with source.opened_as("Parquet"):
        metadata = pyarrow.parquet.read_metadata(content)
        groups = [metadata.row_group(i) for i in range(metadata.num_row_groups)]
        chunks = [group.column(i) for group in groups for i in range(group.num_columns)]
        limits.ROWS.check(sum(group.num_rows for group in groups), source.name)
        limits.VALUES.check(sum(chunk.num_values for chunk in chunks), source.name)
        limits.UNPACKED_BYTES.check(sum(chunk.total_uncompressed_size for chunk in chunks), source.name)
        # A repeated text is stored once. Keep it so until the size of all its copies is known.
        repeated = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
        file = pyarrow.parquet.ParquetFile(content, read_dictionary=list(repeated), pre_buffer=False)
        size = number = 0
        for group in range(len(groups)):
            table = file.read_row_group(group, use_threads=False)
            table.validate(full=True)
            size += sum(_size(array) for column in table.columns for array in column.chunks)
            limits.UNPACKED_BYTES.check(size, source.name)
            for row in table.to_pylist():
                number += 1
                yield f"{source.name}, row {number}", row


def _size(array: Any) -> int:
    """An array's bytes with every dictionary entry written out."""
    import pyarrow

    if isinstance(array, pyarrow.DictionaryArray):
        lengths = [len(str(entry)) for entry in array.dictionary.to_pylist()]
        return sum(lengths[i] for i in array.indices.to_pylist() if i is not None)
    if isinstance(array, pyarrow.StructArray):
        return sum(map(_size, array.flatten()))
    return _size(array.values) if pyarrow.types.is_nested(array.type) else array.nbytes
