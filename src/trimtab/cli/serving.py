"""The command that starts the server."""

from typing import Annotated

from typer import Option

from trimtab.cli.app import Output, command
from trimtab.cli.options import Loading, ModelName, assignments, given
from trimtab.errors import InputError


@command()
def serve(
    model: ModelName,
    loading: Loading,
    vector: Annotated[list[str] | None, Option(metavar="NAME=FILE", help="Repeat it for several.")] = None,
    host: Annotated[str, Option(help="Any address but loopback needs an API key.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    api_key: Annotated[
        str | None, Option(envvar="TRIMTAB_API_KEY", help="The key that clients must send.")
    ] = None,
    max_tokens: Annotated[
        int | None, Option(min=1, help="The most that a request may generate; 1,024.")
    ] = None,
    max_batch: Annotated[int | None, Option(min=1, help="Requests that run together; 16.")] = None,
    max_queue: Annotated[int | None, Option(min=0, help="Requests that may wait; 64.")] = None,
) -> Output:
    """Serve an OpenAI-style API and a playground."""
    try:
        from trimtab.serve.app import run
        from trimtab.serve.guard import Settings
    except ModuleNotFoundError as error:
        raise InputError(f"serving needs {error.name}: install trimtab's serve extra") from None
    from trimtab.vectors.vector import Vector

    settings = Settings(
        host, port, api_key, **given(max_tokens=max_tokens, max_batch=max_batch, max_queue=max_queue)
    )
    vectors = {
        name: Vector.load(path) for name, path in assignments("--vector", vector or [], "NAME=FILE").items()
    }
    run(loading.load(model), vectors, settings)
    return Output({}, lambda: None)
