"""What every command shares: option groups, `--json`, progress and notes on stderr."""

import inspect
import logging
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any

import typer

from trimtab import progress
from trimtab.files import to_json

SETTINGS: dict[str, Any] = {
    "add_completion": False,
    "rich_markup_mode": None,
    "pretty_exceptions_enable": False,
}
app = typer.Typer(help="Find, confirm and ship activation steering vectors for language models.", **SETTINGS)


@dataclass(frozen=True)
class Output:
    """A command's result: for programs, for people, and as an exit status."""

    document: Any
    show: Callable[[], None]
    status: int = 0


def command(group: typer.Typer = app) -> Callable[[Callable[..., Output]], Callable[..., Output]]:
    """Register a command. A parameter whose type is a dataclass becomes an option for each of its fields."""

    def register(function: Callable[..., Output]) -> Callable[..., Output]:
        own = inspect.signature(function).parameters.values()
        bundles: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
        members = {name: inspect.signature(bundle).parameters for name, bundle in bundles.items()}

        @wraps(function)
        def run(json: bool, **given: Any) -> int:
            bundled = {
                name: bundles[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()
            }
            _prepare_process()
            with redirect_stdout(sys.stderr), progress.shown():
                output = function(**given, **bundled)
            print(to_json(output.document)) if json else output.show()
            return output.status

        as_json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
        parameters = [p for p in own if p.name not in bundles] + [
            p for keys in members.values() for p in keys.values()
        ]
        parameters.append(
            inspect.Parameter("json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=as_json)
        )
        parameters = [p.replace(kind=inspect.Parameter.KEYWORD_ONLY) for p in parameters]
        vars(run)["__signature__"] = inspect.Signature(parameters)
        run.__annotations__ = {p.name: p.annotation for p in parameters}
        group.command()(run)
        return function

    return register


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(record.getMessage(), file=sys.stderr)  # looked up each time, since progress bars replace it


def _prepare_process() -> None:
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # torch's large buffers take fewer page faults
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    log = logging.getLogger("trimtab")
    log.handlers, log.level = [_Notes()], logging.INFO
