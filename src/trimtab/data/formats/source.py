"""A file to be read, as bytes or as text."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from trimtab.data import limits
from trimtab.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_FENCE = re.compile(r"```\w*(\n.*\n)```\s*", re.DOTALL)  # pairs pasted from a chat model come in one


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
        """The file's bytes, if they are within the limit."""
        try:
            with self.path.open("rb") as file:
                content = file.read(limits.FILE_BYTES.most + 1)
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        limits.FILE_BYTES.check(len(content), self.name)
        return content

    def text(self) -> str:
        """The file's text, with line feeds for line ends, and no byte-order mark or Markdown fence."""
        content = self.content()
        try:
            text = content.decode(self.encoding) if self.encoding else _decode(content)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"{self.name}: {error}: save it as UTF-8, or name its --encoding") from None
        text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return fenced[1] if (fenced := _FENCE.fullmatch(text)) else text

    @contextmanager
    def opened_as(self, kind: str) -> Iterator[None]:
        """Blame the file for whatever a binary format's library raises: they have no one type of error."""
        try:
            yield
        except (InputError, ImportError):
            raise
        except Exception as error:
            reason = " ".join(str(error).split())[:100] or type(error).__name__
            raise InputError(f"{self.name} is not readable as {kind} ({reason}): export it again") from error


def _decode(content: bytes) -> str:
    from charset_normalizer import from_bytes

    # A one-byte sample turns the library's plausibility scores off, so that the first encoding to fit
    # every byte wins. With them on, valid UTF-8 such as "€5" is taken for cp1252.
    match = from_bytes(
        content, steps=1, chunk_size=1, threshold=100, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise UnicodeError("not text in UTF-8, UTF-16, UTF-32 or Windows-1252")
    return str(match)
