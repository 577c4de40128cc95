"""Which path a model takes. A fast path is used only once it has agreed with the plain one."""

import logging

import torch
from torch import Tensor

from trimtab.engine.batch import Batch, Line
from trimtab.engine.decoding import Cohort, advance
from trimtab.engine.edits import Edit
from trimtab.engine.plain import CachedBatch, PlainBatch
from trimtab.engine.shared import SharedBatch
from trimtab.models.model import Model
from trimtab.models.shadow import Shadow

log = logging.getLogger("trimtab")

# A few tokens cross no sliding window, so past one only the families that are tested there share.
TESTED_PAST_WINDOW = {
    *("gemma2", "gemma3_text", "gpt_oss", "mistral", "mixtral"),
    *("phi3", "qwen2", "qwen3", "qwen3_moe"),
}
LIMITS = ("sliding_window", "attention_chunk_size", "window_size", "index_topk", "floor_scale")
NOTES = {
    "cache": "branches a copy of its own cache instead of taking the shared path",
    "plain": "takes the plain path, which is right but slower",
}


def path_for(model: Model, length: int) -> str:
    """Which of shared, cache and plain is right for sequences up to this many tokens."""
    if model.path is None:
        model.path = _check(model)
        if model.path in NOTES:
            log.warning("%s %s", model.name, NOTES[model.path])
    anatomy = model.anatomy
    if model.path != "shared":
        return model.path
    if length > anatomy.rescales_past or anatomy.is_hooked():
        return "plain" if anatomy.config.model_type == "openai-gpt" else "cache"
    limits = [getattr(anatomy.config, name, None) for name in LIMITS]
    within = all(length <= limit for limit in limits if isinstance(limit, int) and limit > 0)
    return "shared" if within or anatomy.config.model_type in TESTED_PAST_WINDOW else "cache"


@torch.no_grad()
def _check(model: Model) -> str:
    anatomy = model.anatomy
    a, b, c, d, e = (n % anatomy.config.vocab_size for n in (11, 262, 47, 319, 83))
    prompts = [(a, b, c), (a, d)]
    items = [(Line(prompts[0], (d,)), Line(prompts[0], (e,))), (Line(prompts[1], ()),)]
    conditions = [(Edit(max(0, model.depth - 2), torch.linspace(-0.1, 0.1, model.width)),), ()]

    def logits(batch: Batch) -> Tensor:
        """[condition, token, vocabulary + 1], the last made from one row of the head."""
        states = batch.run(conditions)[:, [node for item in batch.paths for path in item for node in path]]
        picked = batch.head.pick(states, torch.full(states.shape[1:2], b, device=states.device))
        return torch.cat([batch.head.logits(states), picked[..., None]], -1)

    def agree(ours: Tensor, theirs: Tensor) -> bool:
        share = 1e-3 if model.dtype == torch.float32 else 0.05
        rounding = torch.finfo(model.dtype).eps * theirs.abs().mean()  # some models offset every logit
        return bool((ours - theirs).square().mean().sqrt() <= share * theirs.std(-1).mean() + rounding)

    def shared() -> bool:
        kinds = set(getattr(anatomy.config, "layer_types", None) or ())
        if anatomy.is_hooked() or kinds - {"full_attention", "sliding_attention", "chunked_attention"}:
            return False
        shadow = Shadow(anatomy)
        cohort = Cohort(shadow, prompts, conditions[:1] * 2, 1, twins=True)
        first = shadow.logits(torch.stack(advance([cohort], [[prompt[-1:] for prompt in prompts]])[0]))
        scored = logits(SharedBatch(shadow, items, "response", apart=False))
        return agree(scored, reference) and agree(first, reference[:, [0, -1], :-1])

    def cache() -> bool:
        return agree(logits(CachedBatch(anatomy, items)), reference)

    reference = logits(PlainBatch(anatomy, items, "response"))
    for name, works in {"shared": shared, "cache": cache}.items():
        try:
            if works():
                return name
        except torch.OutOfMemoryError:
            raise
        except Exception as error:  # an architecture that cannot be run this way fails in a way of its own
            log.debug("%s cannot take the %s path: %r", model.name, name, error)
    return "plain"
