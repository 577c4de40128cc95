"""The command line: a thin shell over the Python API. Heavy libraries load inside the commands."""

import io
import sys
from collections.abc import Sequence

from trimtab.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit 0: done. 2: bad input, named in one line. 3: `fit` found nothing that steers."""
    from trimtab.cli import data, models, serving, studies, vectors  # noqa: F401 (they register their commands)
    from trimtab.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot hold most of a model's text
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        return app(arguments or ["--help"], prog_name="trimtab", standalone_mode=False) or 0
    except (InputError, OSError) as error:
        message = str(error)
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer's usage errors have no public class
            raise
        message = error.format_message()
    print("trimtab:", " ".join(message.split()), file=sys.stderr)
    return 2
