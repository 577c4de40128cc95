"""Continuous batching: requests join and leave one running batch, each with its own cache and steering."""

import logging
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import torch
from torch import Tensor

from trimtab.engine.decoding import Cohort, advance
from trimtab.engine.edits import Condition
from trimtab.engine.nucleus import Noise, Sampling, draw
from trimtab.engine.paths import path_for
from trimtab.engine.plain import Continuation
from trimtab.models.model import Model
from trimtab.models.shadow import Shadow
from trimtab.models.text import Tokens

log = logging.getLogger("trimtab")


@dataclass(eq=False)
class Job:
    """`deliver` gets each token, then why the text ended: "stop", "length" or "error"."""

    prompt: Tokens
    edits: Condition
    sampling: Sampling
    deliver: Callable[[int | str], None]
    cancelled: bool = False


@dataclass(eq=False)
class _Running:
    job: Job
    state: Cohort | Continuation
    noise: Noise
    tokens: list[int] = field(default_factory=list)

    @property
    def last(self) -> int:
        return (self.tokens or self.job.prompt)[-1]


class Scheduler:
    """Runs up to `batch` jobs at once on a thread of its own, with up to `queue` more waiting."""

    def __init__(self, model: Model, batch: int, queue: int) -> None:
        self._model, self._batch, self._capacity = model, batch, batch + queue
        self._shadow = Shadow(model.anatomy) if path_for(model, 1) == "shared" else None
        self._stops = model.stop_tokens
        self._jobs: set[Job] = set()
        self._waiting: deque[Job] = deque()
        self._wake = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._loop, daemon=True)
        self._thread.start()

    @property
    def load(self) -> int:
        """Jobs that are running or waiting."""
        return len(self._jobs)

    def submit(self, job: Job) -> bool:
        """Queue a job, unless the queue is full."""
        with self._wake:
            if len(self._jobs) >= self._capacity:
                return False
            self._jobs.add(job)
            self._waiting.append(job)
            self._wake.notify()
        return True

    def cancel(self, job: Job) -> None:
        """Free a job's place, at the next step if it is running."""
        with self._wake:
            job.cancelled = True
            if job in self._waiting:
                self._waiting.remove(job)
                self._jobs.discard(job)

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify()
        self._thread.join()

    @torch.no_grad()
    def _loop(self) -> None:
        running: list[_Running] = []
        while True:
            with self._wake:
                self._wake.wait_for(lambda: self._jobs or self._closed)
                if self._closed:
                    return
                room = min(len(self._waiting), self._batch - len(running))
                admitted = [self._waiting.popleft() for _ in range(room)]
            for job in admitted:
                self._guarded([job], lambda: running.append(self._start(job)))  # noqa: B023 (called at once)
            if running:
                self._guarded([row.job for row in running], lambda: self._step(running))
            self._jobs.difference_update(row.job for row in running if row.job.cancelled)
            running[:] = [row for row in running if row.job in self._jobs]

    def _guarded(self, jobs: list[Job], work: Callable[[], None]) -> None:
        """A failure, such as running out of memory, ends these jobs and not the server."""
        try:
            work()
        except Exception:
            log.exception("generation failed")
            for job in jobs:
                self._end(job, "error")

    def _start(self, job: Job) -> _Running:
        model, tokens = self._model, job.sampling.tokens
        path = path_for(model, len(job.prompt) + tokens)
        state: Cohort | Continuation
        if self._shadow and path == "shared":
            state = Cohort(self._shadow, [job.prompt], [job.edits], tokens, twins=False)
        else:
            state = Continuation(model.anatomy, job.prompt, [job.edits], cached=path == "cache")
        return _Running(job, state, Noise(job.sampling.seed, job.prompt, 0, model.device))

    def _step(self, running: list[_Running]) -> None:
        cohorts = {row: row.state for row in running if isinstance(row.state, Cohort)}
        logits: dict[_Running, Tensor] = {}
        if self._shadow and cohorts:
            states = advance(list(cohorts.values()), [[(row.last,)] for row in cohorts])
            logits.update(zip(cohorts, self._shadow.logits(torch.stack([s for s, _ in states])), strict=True))
        for row in running:
            sampling = row.job.sampling
            own = logits[row] if isinstance(row.state, Cohort) else row.state.step([row.last]).float()
            chosen = (
                draw(own, row.noise.next(own.shape[1])[None], sampling)
                if sampling.temperature
                else own.argmax()
            )
            row.tokens.append(int(chosen))
            row.job.deliver(row.last)
            if row.last in self._stops or len(row.tokens) == sampling.tokens:
                self._end(row.job, "stop" if row.last in self._stops else "length")

    def _end(self, job: Job, why: str) -> None:
        self._jobs.discard(job)
        job.deliver(why)
