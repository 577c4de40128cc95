"""What a careful user would write with stock transformers: forward hooks, batched and sorted by length."""

from contextlib import contextmanager

import torch

BATCH = {"cpu": 16, "cuda": 256}


@contextmanager
def hooked(model, layer, change):
    """Apply change(hidden) in place to a block's output."""

    def hook(module, args, output):
        change(output if torch.is_tensor(output) else output[0])

    with model.anatomy.blocks[layer].register_forward_hook(hook):
        yield


def left_padded(model, rows):
    width = max(map(len, rows))
    tokens = torch.tensor([[0] * (width - len(row)) + list(row) for row in rows], device=model.device)
    mask = torch.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows], device=model.device)
    return {"input_ids": tokens, "attention_mask": mask, "position_ids": (mask.cumsum(1) - 1).relu()}


def batches(model, rows):
    order = sorted(range(len(rows)), key=lambda n: len(rows[n]))
    size = BATCH[model.device.type]
    groups = [order[start : start + size] for start in range(0, len(order), size)]
    return [(group, left_padded(model, [rows[n] for n in group])) for group in groups]


class HookLoop:
    """Propensities of pairs with completions of equal length. Only the logits that are needed are made."""

    def __init__(self, model, encoded):
        self.model = model
        self.length = max(len(side.completion) for sides in encoded for side in sides)
        # One-token answers share a row, and longer ones take a row each.
        self.sides = [side for sides in encoded for side in sides]
        rows = list(dict.fromkeys(side.prompt + side.completion[:-1] for side in self.sides))
        self.row_of = {row: n for n, row in enumerate(rows)}
        self.batches = batches(model, rows)
        self.rows = torch.tensor([self.row_of[side.prompt + side.completion[:-1]] for side in self.sides])
        self.targets = torch.tensor([side.completion for side in self.sides], device=model.device)

    @torch.inference_mode()
    def run(self, layer=0, step=None, positions="response"):
        def change(hidden):
            if step is not None:
                hidden[:, -self.length if positions == "response" else 0 :] += step.to(hidden)

        totals = torch.empty(len(self.sides), device=self.model.device)
        with hooked(self.model, layer, change):
            for group, inputs in self.batches:
                logits = self.model.hf_model(**inputs, logits_to_keep=self.length, use_cache=False).logits
                sides, rows = (self.rows[:, None] == torch.tensor(group)).nonzero().T
                log_p = logits.float().log_softmax(-1)
                totals[sides] = log_p[rows[:, None], torch.arange(self.length), self.targets[sides]].sum(1)
        return (totals[::2] - totals[1::2]).cpu()


@torch.inference_mode()
def mean_difference(model, encoded):
    """[layer, dim] at each side's last token."""
    rows = [side.prompt + side.completion for sides in encoded for side in sides]
    total, seen = 0, []
    hooks = [
        block.register_forward_hook(
            lambda m, a, out: seen.append((out if torch.is_tensor(out) else out[0])[:, -1])
        )
        for block in model.anatomy.blocks
    ]
    for group, inputs in batches(model, rows):
        model.hf_model.base_model(**inputs, use_cache=False)
        signs = torch.tensor([1.0 - 2 * (n % 2) for n in group], device=model.device)
        total = total + signs @ torch.stack(seen).float()
        seen.clear()
    for hook in hooks:
        hook.remove()
    return (total / len(encoded)).cpu()


@torch.inference_mode()
def generate(model, prompts, layer, step, tokens=24, greedy=False):
    """`generate` with a hook at all positions, then the unsteered likelihood. Returns tokens and NLL."""
    inputs = left_padded(model, prompts)
    hf_model, width = model.hf_model, inputs["input_ids"].shape[1]
    options = (
        {"do_sample": False} if greedy else {"do_sample": True, "temperature": 0.8, "top_p": 0.9, "top_k": 0}
    )
    if hf_model.config.model_type == "openai-gpt":
        # Its `generate` drops the mask and the positions, so rows of unequal length cannot be padded there.
        hf_model.prepare_inputs_for_generation = lambda ids, attention_mask=None, **_: _unpadded(
            ids, inputs["attention_mask"]
        )
    with hooked(model, layer, lambda hidden: hidden.add_(step.to(hidden))):
        whole = hf_model.generate(
            inputs["input_ids"],
            attention_mask=inputs["attention_mask"],
            max_new_tokens=tokens,
            pad_token_id=0,
            **options,
        )
    vars(hf_model).pop("prepare_inputs_for_generation", None)
    logits = hf_model(**_unpadded(whole[:, :-1], inputs["attention_mask"], whole.shape[1] - width)).logits
    nll = torch.nn.functional.cross_entropy(logits.float().mT, whole[:, width:], reduction="none")
    return whole[:, width:], nll.mean(1)


def _unpadded(ids, prompt_mask, keep=1):
    mask = torch.cat([prompt_mask, torch.ones_like(ids[:, prompt_mask.shape[1] :])], 1)
    return {
        "input_ids": ids,
        "attention_mask": mask,
        "position_ids": (mask.cumsum(1) - 1).relu(),
        "logits_to_keep": keep,
    }
