"""One request's text, as it is generated."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from trimtab.engine.edits import Condition
from trimtab.engine.nucleus import Sampling
from trimtab.engine.scheduler import Job
from trimtab.models.model import Model
from trimtab.models.text import Tokens, decode
from trimtab.serve.guard import Refusal


class Answer:
    """Bridges the scheduler's thread to the event loop, and turns tokens into pieces of text."""

    def __init__(
        self, model: Model, prompt: Tokens, edits: Condition, sampling: Sampling, stops: list[str]
    ) -> None:
        self._model, self._stops = model, stops
        self._loop = asyncio.get_running_loop()
        self._events: asyncio.Queue[int | str] = asyncio.Queue()
        self.job = Job(prompt, edits, sampling, self.deliver)
        self.tokens: list[int] = []
        self.finish_reason: str | None = None

    def deliver(self, event: int | str) -> None:
        with suppress(RuntimeError):  # the loop has closed, and nobody is listening
            self._loop.call_soon_threadsafe(self._events.put_nowait, event)

    async def pieces(self) -> AsyncIterator[str]:
        sent = 0
        while self.finish_reason is None:
            event = await self._events.get()
            if event == "error":
                raise Refusal(500, "generation failed: see the server's log")
            if isinstance(event, str):
                self.finish_reason = event
            else:
                self.tokens.append(event)
            text = decode(self._model, self.tokens, self.job.prompt)
            if hits := [text.index(stop) for stop in self._stops if stop in text]:
                text, self.finish_reason = text[: min(hits)], "stop"
            elif self.finish_reason is None:
                text = self._certain(text)
            if len(text) > sent:
                yield text[sent:]
                sent = len(text)

    def _certain(self, text: str) -> str:
        """Hold back half a character, and what could be the start of a stop string."""
        text = text.rstrip("\ufffd")
        begun = [n for stop in self._stops for n in range(1, len(stop)) if text.endswith(stop[:n])]
        return text[: len(text) - max(begun, default=0)]
