"""Progress bars with time left, on stderr. Silent unless a caller is inside `shown()`."""

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

T = TypeVar("T")

_display: ContextVar["Progress | None"] = ContextVar("progress", default=None)


@contextmanager
def shown() -> Iterator[None]:
    """Draw the bars of everything that runs inside the block."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as display:
        token = _display.set(display)
        try:
            yield
        finally:
            _display.reset(token)


@contextmanager
def bar(label: str, total: float) -> Iterator[Callable[[float], None]]:
    """A bar over `total` units of work; yields the function that advances it."""
    display = _display.get()
    if display is None:
        yield lambda done: None
        return
    task, started = display.add_task(label, total=total, visible=False), time.monotonic()
    try:  # quick work never shows, so that bars do not flicker
        yield lambda done: display.update(task, advance=done, visible=time.monotonic() - started > 0.5)
    finally:
        display.remove_task(task)


def track(items: Iterable[T], label: str, total: int = 0) -> Iterator[T]:
    """Iterate with a bar. Give `total` when the items have no length."""
    with bar(label, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
