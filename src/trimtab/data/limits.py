"""Bounds on input, set well above real use and checked before memory is spent."""

from dataclasses import dataclass

from trimtab.errors import InputError


@dataclass(frozen=True)
class Limit:
    """The most of something that one source may hold, and what to do about more."""

    most: int
    unit: str
    cure: str = "use a sample of the data; a few thousand pairs are plenty"

    def check(self, count: int, where: str) -> None:
        """Refuse a count past the limit."""
        if count > self.most:
            raise InputError(f"{where}: more than {self.most:,} {self.unit}: {self.cure}")


FILE_BYTES = Limit(64 * 2**20, "bytes")
UNPACKED_BYTES = Limit(128 * 2**20, "bytes once unpacked")
ROWS = Limit(200_000, "rows")
VALUES = Limit(4_000_000, "values", "drop the rows and columns that are not needed")
NESTING = Limit(32, "levels of nesting", "write one flat object for each pair")
CELL_CHARACTERS = Limit(100_000, "characters in one cell", "shorten the text")
