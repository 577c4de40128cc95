"""The routes."""

import asyncio
import json
import logging
import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import Any

import uvicorn
from fastapi import Depends, FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response, StreamingResponse
from pydantic import ValidationError
from starlette.exceptions import HTTPException

from trimtab.engine.edits import condition
from trimtab.engine.nucleus import Sampling
from trimtab.engine.scheduler import Scheduler
from trimtab.errors import InputError, choose
from trimtab.models.model import Model
from trimtab.models.text import choose_format, encode_prompts
from trimtab.serve.answer import Answer
from trimtab.serve.guard import Refusal, Settings, admit, read_body
from trimtab.serve.protocol import Ask, ChatAsk, CompletionAsk, Reply
from trimtab.vectors.vector import Vector

DEFAULT_TOKENS = 256
POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; "
    "connect-src 'self'; img-src data:; frame-ancestors 'none'"
)


def run(model: Model, vectors: Mapping[str, Vector], settings: Settings) -> None:
    """Serve until interrupted."""
    app, six = create_app(model, vectors, settings), ":" in settings.host
    with socket.create_server(
        (settings.host, settings.port), family=socket.AF_INET6 if six else socket.AF_INET
    ) as listener:
        address = f"http://{f'[{settings.host}]' if six else settings.host}:{listener.getsockname()[1]}"
        logging.getLogger("trimtab").info(
            "Serving %s. Playground: %s/  API: %s/v1", model.name, address, address
        )
        uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def create_app(model: Model, vectors: Mapping[str, Vector], settings: Settings) -> FastAPI:
    model.anatomy.check(*vectors.values())
    service = Service(model, vectors, settings)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        service.scheduler.close()

    async def guard(request: Request) -> None:
        admit(request, settings)

    app = FastAPI(lifespan=lifespan, dependencies=[Depends(guard)], openapi_url=None)
    app.state.service = service
    for kind in (Refusal, InputError, ValidationError, HTTPException):
        app.add_exception_handler(kind, _as_error)
    playground = files("trimtab.serve").joinpath("playground.html").read_text("utf-8")

    @app.get("/")
    async def page() -> Response:
        return HTMLResponse(playground, headers={"Content-Security-Policy": POLICY})

    @app.get("/v1/models")
    async def models() -> Response:
        return JSONResponse({"object": "list", "data": [service.card()]})

    @app.post("/v1/chat/completions")
    async def chat(request: Request) -> Response:
        return await service.respond(request, ChatAsk)

    @app.post("/v1/completions")
    async def completions(request: Request) -> Response:
        return await service.respond(request, CompletionAsk)

    return app


def _as_error(request: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        param = str(first["loc"][0]) if first["loc"] else None
        error = Refusal(400, f"{param}: {first['msg']}" if param else first["msg"], param=param)
    elif isinstance(error, HTTPException):
        error = Refusal(error.status_code, error.detail)
    return (error if isinstance(error, Refusal) else Refusal(400, str(error))).response()


class Service:
    def __init__(self, model: Model, vectors: Mapping[str, Vector], settings: Settings) -> None:
        self.model, self.vectors, self.settings = model, vectors, settings
        self.scheduler = Scheduler(model, settings.max_batch, settings.max_queue)
        self._watchers: set[asyncio.Task[None]] = set()

    def card(self) -> dict[str, Any]:
        """The model, with its vectors. A fitted vector's cost was measured at strengths -1 and +1."""
        vectors = [
            {"name": name, "layers": vector.layers, "measured": [-1, 1] if vector.evidence else None}
            | {key: vector.evidence.get(key) for key in ("verdict", "effect", "cost")}
            for name, vector in self.vectors.items()
        ]
        card = {"id": self.model.name, "object": "model", "created": 0, "owned_by": "trimtab"}
        return card | {"chat": choose_format(self.model, None) == "chat", "vectors": vectors}

    async def _answer(self, ask: Ask) -> Answer:
        model, limit = self.model, self.settings.max_tokens
        wanted = ask.max_completion_tokens or ask.max_tokens
        if wanted and wanted > limit:
            raise Refusal(400, f"max_tokens may be at most {limit}", param="max_tokens")
        strengths = ask.steering or {}
        edits = condition(
            [choose("vector", name, self.vectors) for name in strengths], list(strengths.values())
        )
        format = choose_format(model, None, prompted=isinstance(ask, ChatAsk))
        (prompt,) = await asyncio.to_thread(encode_prompts, model, [ask.as_prompt()], format, wanted or 1)
        tokens = wanted or min(DEFAULT_TOKENS, limit, (model.context or len(prompt) + limit) - len(prompt))
        seed = secrets.randbits(32) if ask.seed is None else ask.seed
        sampling = Sampling(
            tokens, seed=seed, **ask.model_dump(include={"temperature", "top_p"}, exclude_none=True)
        )
        return Answer(model, prompt, edits, sampling, ask.stops)

    async def respond(self, request: Request, shape: type[Ask]) -> Response:
        ask = shape.model_validate_json(await read_body(request))
        answer, reply = await self._answer(ask), Reply(ask, self.model.name)
        if not self.scheduler.submit(answer.job):
            raise Refusal(429, "the queue is full: try again shortly", "queue_full")
        watcher = asyncio.create_task(self._free_on_leaving(request, answer))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        if ask.stream:
            return StreamingResponse(_events(ask, answer, reply), media_type="text/event-stream")
        text = "".join([piece async for piece in answer.pieces()])
        usage = reply.usage(len(answer.job.prompt), len(answer.tokens))
        return JSONResponse(usage | reply.text(text, answer.finish_reason))

    async def _free_on_leaving(self, request: Request, answer: Answer) -> None:
        """The server reports a disconnection when the client leaves, and also once the response is sent."""
        while (await request.receive())["type"] != "http.disconnect":
            pass
        self.scheduler.cancel(answer.job)
        answer.deliver("stop")


async def _events(ask: Ask, answer: Answer, reply: Reply) -> AsyncIterator[str]:
    def event(document: Any) -> str:
        return f"data: {json.dumps(document)}\n\n"

    try:
        async for piece in answer.pieces():
            yield event(reply.text(piece, None))
        yield event(reply.text("", answer.finish_reason))
        if (ask.stream_options or {}).get("include_usage"):
            yield event(reply.usage(len(answer.job.prompt), len(answer.tokens)))
    except Refusal as refusal:
        yield event(refusal.body)
    yield "data: [DONE]\n\n"
