"""Compute cells on a Ray cluster, with no shared disk."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar

from trimtab.errors import InputError

Key = TypeVar("Key")
Cell = TypeVar("Cell")
Result = TypeVar("Result")

RETRIES = 3  # of a cell whose worker is lost
WORKER_CPUS = 4  # a worker holds a whole model, so a few workers with several threads beat one for each core


class _Worker:
    """A process that outlives its cells, so that whatever `compute` caches stays loaded."""

    def run(self, compute: Callable[[Cell], Result], cell: Cell) -> Result:
        return compute(cell)


def compute_on_ray(
    compute: Callable[[Cell], Result], cells: Mapping[Key, Cell], address: str
) -> Generator[tuple[Key, Result], None, None]:
    """Yield each cell's key and result as it finishes. Ray restarts a lost worker and retries its cell."""
    if not cells:
        return
    with _connected(address) as ray, _workers(ray, len(cells)) as workers:
        waiting = deque(cells)
        # A worker gets a cell only once it answers, so one that the cluster cannot place holds nothing up.
        running: dict[Any, tuple[Any, Key | None]] = {w.__ray_ready__.remote(): (w, None) for w in workers}
        while waiting or any(key is not None for _, key in running.values()):
            (done,), _ = ray.wait(list(running))
            worker, key = running.pop(done)
            try:
                result = ray.get(done)
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, InputError):
                    raise error.cause from None
                raise
            if waiting:
                following = waiting.popleft()
                running[worker.run.remote(compute, cells[following])] = worker, following
            else:
                ray.kill(worker)  # frees its place for a worker whose node was lost
            if key is not None:
                yield key, result


def worker_shares(nodes: list[dict[str, float]]) -> list[dict[str, int]]:
    """Each worker's resources, given each node's: one GPU if the cluster has any, and a share of the CPUs."""
    on_gpus = any(node.get("GPU", 0) >= 1 for node in nodes)
    shares = []
    for node in nodes:
        cpus = int(node.get("CPU", 0))
        count = int(node.get("GPU", 0)) if on_gpus else -(-cpus // WORKER_CPUS)
        shares += [{"num_cpus": cpus // count, "num_gpus": int(on_gpus)} for _ in range(count)]
    return shares


@contextmanager
def _workers(ray: ModuleType, limit: int) -> Iterator[list[Any]]:
    shares = worker_shares([node["Resources"] for node in ray.nodes() if node["Alive"]])
    shares = shares or [{"num_cpus": 1}]  # a bare head node: asking for a worker makes the autoscaler add one
    actor = ray.remote(max_restarts=-1, max_task_retries=RETRIES)(_Worker)
    workers = [actor.options(**share).remote() for share in shares[:limit]]
    try:
        yield workers
    finally:
        for worker in workers:
            ray.kill(worker)


@contextmanager
def _connected(address: str) -> Iterator[ModuleType]:
    """Ray, connected to `address`. A connection that the caller already made is used and left open."""
    try:
        import ray
    except ImportError:
        raise InputError("running on a cluster needs Ray: pip install 'trimtab[ray]'") from None
    if ray.is_initialized():
        yield ray
        return
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        ray.init(address=address, log_to_driver=False)  # workers' prints would land in --json output
    except (ConnectionError, ValueError) as error:
        raise InputError(f'cannot reach a Ray cluster at "{address}": {str(error).splitlines()[0]}') from None
    try:
        yield ray
    finally:
        ray.shutdown()
