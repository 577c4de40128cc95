"""Downloading a publisher's file once, checked, into the cache."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from trimtab.data import limits
from trimtab.errors import InputError
from trimtab.files import staged_file

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class Remote:
    """A published file: its address, its path under the cache or a data folder, and its hash if known."""

    url: str
    path: str
    sha256: str | None = None

    def matches(self, content: bytes) -> bool:
        """Whether these bytes are the file, as far as can be told."""
        return self.sha256 in (None, hashlib.sha256(content).hexdigest())


def cache_folder() -> Path:
    """Where fetched data is kept. It is laid out as `data_dir` is."""
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("TRIMTAB_CACHE") or Path(base, "trimtab")).expanduser() / "data"


def fetch(remote: Remote) -> Path:
    """The file's place in the cache, after a download if it is missing or damaged."""
    path = cache_folder() / remote.path
    if path.is_file() and remote.matches(path.read_bytes()):
        return path
    cure = f"save a copy as DIR/{remote.path} and pass --data-dir DIR"
    content = _download(remote.url, cure)
    if not remote.matches(content):
        raise InputError(f"{remote.url} does not match its known checksum: to use it anyway, {cure}")
    with staged_file(path) as scratch:
        scratch.write_bytes(content)
    return path


def _download(url: str, cure: str) -> bytes:
    from http.client import HTTPException, IncompleteRead
    from urllib.request import urlopen

    try:
        with urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            content: bytes = response.read(limits.FILE_BYTES.most + 1)
            limits.FILE_BYTES.check(len(content), url)
            if response.length:  # bytes that were announced and never came
                raise IncompleteRead(content, response.length)
    except (OSError, HTTPException) as error:
        raise InputError(f"cannot fetch {url} ({error}): {cure}") from None
    return content
