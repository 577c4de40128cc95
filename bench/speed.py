"""Each piece of work through trimtab, beside a tuned hook loop and the floor. Results are checked first."""

import resource
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import torch

import trimtab
from bench import baselines
from bench.timing import block_flops, distinct_tokens, matrix_rate, timed
from trimtab.data import neutral_prompts
from trimtab.engine.edits import condition
from trimtab.engine.nucleus import Sampling
from trimtab.engine.sample import sample
from trimtab.measure.cost import FreeText
from trimtab.measure.scorers import load_scorer
from trimtab.measure.slope import STRENGTHS, propensities
from trimtab.models.text import encode_pairs, encode_prompts


def _repeats(model):
    return 3 if model.device.type == "cuda" else 1


def _vectors(model, pairs):
    return trimtab.extract(trimtab.record(model, pairs[:16], format="plain")).at_relative_norm(0.2)


def _row(seconds, model=None, flops=None, **others):
    row = {"seconds": seconds}
    for name, other in others.items():
        row |= {f"{name}_seconds": other, f"times_faster_than_{name}": other / seconds}
    if flops:
        rate = matrix_rate(model)
        row |= {"gflops": rate / 1e9, "floor_seconds": flops / rate, "over_floor": seconds * rate / flops}
    return row


def _agree(model, ours, theirs):
    """The largest difference in float32; in half precision, where rounding rules, the root mean square."""
    difference = (torch.as_tensor(ours) - theirs).abs()
    exact = model.dtype == torch.float32
    error = float(difference.max() if exact else difference.square().mean().sqrt())
    assert error < (1e-3 * max(1, float(theirs.abs().max()) / 10) if exact else 0.1 * float(theirs.std())), (
        error
    )
    return error


def sweep(model, pairs, positions="response"):
    """Every layer x 7 strengths. The hook loop's passes all cost the same, so three are timed and scaled."""
    vectors, encoded = _vectors(model, pairs), encode_pairs(model, pairs, "plain")
    ours, seconds = timed(lambda: propensities(model, vectors, pairs, positions=positions), _repeats(model))
    peak = torch.cuda.max_memory_allocated() if model.device.type == "cuda" else _peak_bytes()
    loop, errors, passes = baselines.HookLoop(model, encoded), [], []
    for layer, strength in ((1, 0), (model.depth // 2, 5), (model.depth - 2, 6)):
        step = vectors[layer].values * STRENGTHS[strength]
        theirs, each = timed(lambda: loop.run(layer, step, positions), _repeats(model))  # noqa: B023
        errors.append(_agree(model, ours[layer, strength], theirs))
        passes.append(each)
    lines = {side.prompt + side.completion[:-1]: len(side.prompt) for sides in encoded for side in sides}
    every = distinct_tokens(lines)
    steered = (
        every
        if positions == "all"
        else len({line[:n] for line, at in lines.items() for n in range(at, len(line) + 1)})
    )
    flops = block_flops(model) * model.depth * (every + 6 * steered * (model.depth - 1) / 2)
    cells = 6 * model.depth + 1
    flops += cells * 2 * model.anatomy.head.weight.numel() * len(lines) * (loop.length - 1)
    weights = sum(p.numel() * p.element_size() for p in model.hf_model.parameters())
    row = _row(seconds, model, flops, hook_loop=min(passes) * cells)
    return row | {"difference": max(errors), "peak_gb_over_model": (peak - weights) / 1e9}


def sweep_all(model, pairs):
    """The same, steering every position."""
    return sweep(model, pairs, "all")


def record(model, pairs):
    """Vectors for every layer, also beside the steering-vectors package if it is installed."""
    encoded = encode_pairs(model, pairs, "plain")
    trimtab.record(model, pairs[:2], format="plain")
    ours, seconds = timed(lambda: trimtab.record(model, pairs, format="plain"), _repeats(model))
    theirs, loop = timed(lambda: baselines.mean_difference(model, encoded), _repeats(model))
    scale = ours.residual_norms[:, None] / model.width**0.5
    _agree(model, ours.difference / scale, theirs / scale)
    others = {"hook_loop": loop}
    try:
        from steering_vectors import train_steering_vector
    except ImportError:
        pass
    else:
        texts = [tuple(model.tokenizer.decode(s.prompt + s.completion) for s in sides) for sides in encoded]
        model.tokenizer.pad_token = model.tokenizer.pad_token or model.tokenizer.eos_token
        peer, others["steering_vectors"] = timed(
            lambda: train_steering_vector(model.hf_model, model.tokenizer, texts, batch_size=16)
        )
        _agree(
            model, ours.difference / scale, torch.stack(list(peer.layer_activations.values())).cpu() / scale
        )
    tokens = distinct_tokens(side.prompt + side.completion for sides in encoded for side in sides)
    return _row(seconds, model, block_flops(model) * model.depth * tokens, **others)


def forecast(model, pairs):
    """Every layer's forecast, beside one ordinary forward pass over the prompts."""
    vectors, loop = _vectors(model, pairs), baselines.HookLoop(model, encode_pairs(model, pairs, "plain"))
    _, seconds = timed(lambda: trimtab.forecast(model, vectors, pairs), _repeats(model))
    _, one_pass = timed(loop.run, _repeats(model))
    return {"seconds": seconds, "forward_pass_seconds": one_pass, "over_one_pass": seconds / one_pass}


def sampling(model, pairs):
    """The sparsity study's work: 24 prompts x 2 directions at `all` positions, with cost and VADER.

    Its conditions are nine in ten at the last layer or two before it. The baseline runs two and is scaled.
    """
    vectors = replace(
        trimtab.extract(trimtab.record(model, trimtab.read_pairs("sentiment")[:40])), positions="all"
    )
    text, scorer = FreeText(model, neutral_prompts("plain"), "plain", samples=24), load_scorer("vader")
    layers = model.depth - 1, model.depth - 3
    dense = [vectors[layer].at_relative_norm(norm) for layer, norm in zip(layers, (0.5, 0.25), strict=True)]
    forms = [
        trimtab.compress(v, model.width >> n, sparsify=f)
        for v in dense
        for f in ("top", "sign")
        for n in (1, 3, 5, 7)
    ]

    greedy = sample(model, text.tokens, [condition(dense[1])], Sampling(4, temperature=0)).tokens[0, :, 0]
    theirs = baselines.generate(model, text.tokens, layers[1], dense[1].values, tokens=4, greedy=True)[
        0
    ].tolist()
    assert model.dtype != torch.float32 or all(
        list(a) == b[: len(a)] for a, b in zip(greedy, theirs, strict=True)
    )

    def hook_loop():
        for vector in dense:
            drawn, _ = baselines.generate(model, text.tokens, vector.layer, vector.values)
            scorer(model.tokenizer.batch_decode(drawn))

    _, seconds = timed(lambda: [outcome.gaps(scorer) for outcome in text.outcomes(forms)])
    return _row(seconds, hook_loop=timed(hook_loop)[1] * len(forms)) | {"generations": 48 * len(forms) + 24}


def steer(model, pairs):
    """`trimtab.steer` around ordinary `generate`, in turns with the unsteered call."""
    vector = _vectors(model, pairs)[model.depth // 2]
    inputs = torch.tensor(encode_prompts(model, [pairs[0].prompt], "plain"), device=model.device)

    def generate():
        return model.hf_model.generate(inputs, min_new_tokens=24, max_new_tokens=24, do_sample=False)

    def steered():
        with trimtab.steer(model.hf_model, vector):
            return generate()

    plain, ours = map(min, zip(*[(timed(generate)[1], timed(steered)[1]) for _ in range(7)], strict=True))
    return {"seconds": ours, "unsteered_seconds": plain, "over_unsteered": ours / plain}


def server(model, pairs):
    """16 requests with different strengths through the OpenAI client: together, and one at a time."""
    from concurrent.futures import ThreadPoolExecutor

    from openai import OpenAI

    from tests.serve.running import serving

    with serving(model, {"v": _vectors(model, pairs)[model.depth // 2]}) as running:
        client = OpenAI(base_url=f"{running.url}/v1", api_key="none")

        def ask(n):
            options = {"max_tokens": 32, "temperature": 0, "extra_body": {"steering": {"v": (n - 8) / 8}}}
            return (
                client.completions.create(model="", prompt=neutral_prompts("plain")[n], **options)
                .choices[0]
                .text
            )

        ask(0)
        alone, serial = timed(lambda: list(map(ask, range(16))))
        together, seconds = timed(lambda: list(ThreadPoolExecutor(16).map(ask, range(16))), 2)
    assert model.dtype != torch.float32 or together == alone
    return _row(seconds, one_at_a_time=serial)


def commands(model, pairs):
    """Whole commands, start-up and loading included."""
    with tempfile.TemporaryDirectory() as folder:
        data, vector = Path(folder) / "pairs.jsonl", Path(folder) / "v.safetensors"
        pairs.save(data)
        on = [model.name, data, "--format", "plain", "--json"]
        lines = {
            "help": ["--help"],
            "pairs": ["pairs", data],
            "extract": ["extract", *on, "--layers", model.depth // 2, "-o", vector],
            "inspect": ["inspect", vector],
            "diagnose": ["diagnose", *on],
            "sweep": ["sweep", *on],
            "generate": ["generate", model.name, "Hello", "--vector", vector],
        }
        return {f"{name}_seconds": _command_seconds(line) for name, line in lines.items()}


def _command_seconds(line):
    command = [Path(sys.executable).with_name("trimtab"), *map(str, line)]
    return timed(lambda: subprocess.run(command, check=True, capture_output=True), 3 if len(line) < 3 else 1)[
        1
    ]


def _peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


CASES = {
    case.__name__: case for case in (sweep, sweep_all, record, forecast, sampling, steer, server, commands)
}
