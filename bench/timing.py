"""Clocks, and the arithmetic floor."""

import time

import torch

from trimtab.models.kernels import linear


def timed(work, repeats=1):
    """The result, and the shortest of `repeats` times in seconds."""
    best = float("inf")
    for _ in range(repeats):
        _wait()
        start = time.perf_counter()
        result = work()
        _wait()
        best = min(best, time.perf_counter() - start)
    return result, best


def _wait():
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def matrix_rate(model):
    """The best FLOP/s of a few large products at the model's dtype, by torch's default path or ours."""
    rates = []
    sizes = [(8192, 8192, 8192)] if model.device.type == "cuda" else [(1024, 768, 3072), (2048, 2048, 2048)]
    for rows, inner, columns in sizes:
        x, weight = (torch.randn(n, inner, device=model.device, dtype=model.dtype) for n in (rows, columns))
        for product in (torch.nn.functional.linear, linear):
            rates.append(2 * rows * inner * columns / timed(lambda: product(x, weight), 6)[1])  # noqa: B023
    return max(rates)


def block_flops(model):
    """Per token and layer, in the weight matrices alone."""
    return 2 * sum(p.numel() for p in model.anatomy.blocks[0].parameters() if p.ndim == 2)


def distinct_tokens(sequences):
    """How many tokens remain when shared prefixes count once."""
    return len({hash(sequence[: n + 1]) for sequence in sequences for n in range(len(sequence))})
