"""The plain hook loop: one sequence at a time, no cache, and nothing from the engine."""

import torch


def forward(model, tokens, steps=None, start=0):
    """Log-probabilities [token, vocabulary] and each block's output, adding steps[layer] from `start` on."""
    outputs = []

    def hook(module, args, output):
        hidden = output if torch.is_tensor(output) else output[0]
        if len(outputs) in (steps or {}):
            steered = (torch.arange(len(tokens)) >= start)[:, None] * steps[len(outputs)]
            hidden = hidden + steered.to(hidden)
        outputs.append(hidden.reshape(-1, *hidden.shape[-2:])[0].cpu())
        return hidden if torch.is_tensor(output) else type(output)([hidden, *output[1:]])

    hooks = [block.register_forward_hook(hook) for block in model.anatomy.blocks]
    try:
        with torch.set_grad_enabled(any(step.requires_grad for step in (steps or {}).values())):
            logits = model.hf_model(
                input_ids=torch.tensor([tokens], device=model.device), use_cache=False
            ).logits
    finally:
        for handle in hooks:
            handle.remove()
    return logits[0].float().log_softmax(-1).cpu(), torch.stack(outputs)


def _start(prompt, positions):
    return len(prompt) - 1 if positions == "response" else 0


def token_log_probs(model, prompt, completion, steps=None, positions="response"):
    log_probs, _ = forward(model, prompt + completion[:-1], steps, _start(prompt, positions))
    return log_probs[len(prompt) - 1 :][range(len(completion)), list(completion)]


def propensity(model, sides, steps=None, positions="response"):
    positive, negative = (token_log_probs(model, *side, steps, positions) for side in sides)
    shared = 0
    while shared < min(len(positive), len(negative)) - 1 and sides[0][1][shared] == sides[1][1][shared]:
        shared += 1
    positive, negative = positive[shared:], negative[shared:]
    return (positive.mean() - negative.mean()) * (len(positive) + len(negative)) / 2


def greedy(model, prompt, count, steps=None, positions="response"):
    text = ()
    while len(text) < count and not set(text) & set(model.stop_tokens):
        log_probs, _ = forward(model, prompt + text, steps, _start(prompt, positions))
        text += (int(log_probs[-1].argmax()),)
    return text


def slope(model, sides, layer, step, positions="response"):
    strength = torch.zeros((), requires_grad=True)
    return torch.autograd.grad(propensity(model, sides, {layer: strength * step}, positions), strength)[0]


def nll(model, prompt, text):
    """Per token, each given only what came before it."""
    return -sum(float(forward(model, prompt + text[:n])[0][-1, token]) for n, token in enumerate(text)) / len(
        text
    )
