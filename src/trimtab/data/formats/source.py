"""A file to be read, as bytes or as text."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from trimtab.data import limits
from trimtab.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


@dataclass(frozen=True)
class Source:
    """A file, its encoding if the user named one, and a test that knows a header by its column names."""

    path: Path
    encoding: str | None = None
    is_header: Callable[[Collection[str]], object] = bool

    @property
    def name(self) -> str:
        """The file as messages call it."""
        return self.path.name

    def content(self) -> bytes:
        """The file's content, if it is within the limit."""
        try:
            with self.path.open("rb") as file:
                content = file.read(limits.FILE_BYTES.most + 1)
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        limits.FILE_BYTES.check(len(content), self.name)
        return content

    def text(self) -> str:
        """The file's text, with no byte-order mark and with every line ending in a line feed."""
        text = self._decode(self.content())
        return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def _decode(self, content: bytes) -> str:
        if self.encoding is not None:
            try:
                return content.decode(self.encoding)
            except (LookupError, UnicodeError) as error:
                raise InputError(f"{self.name}: {error}: name another --encoding") from None
        from charset_normalizer import from_bytes

        match = from_bytes(content, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
        if match is None:
            raise InputError(f"{self.name}: cannot tell the encoding: save it as UTF-8, or name --encoding")
        return str(match)
