"""The parts of a transformers language model that steering touches."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from trimtab.errors import InputError
from trimtab.vectors.identity import Identity
from trimtab.vectors.vector import Vector, check_layers

CACHE_NAMES = ("cache", "past_key_values", "cache_params")


@dataclass(frozen=True, eq=False)
class Anatomy:
    """A causal language model, less any adapter or compile wrapper, and where its blocks are."""

    lm: Any
    blocks_name: str

    @staticmethod
    def of(hf_model: Any) -> "Anatomy":
        lm = getattr(hf_model, "_orig_mod", hf_model)
        if hasattr(lm, "get_base_model"):
            if lm.active_peft_config.is_prompt_learning:
                raise InputError("prompt-learning adapters are not supported: they shift every position")
            lm = lm.get_base_model()
        if not hasattr(lm, "config"):
            raise InputError(f"expected a transformers language model, not {type(lm).__name__}")
        check_causal(lm.config)
        if lm.get_output_embeddings() is None:
            raise InputError(f"{type(lm).__name__} has no language-model head: use AutoModelForCausalLM")
        depth = getattr(lm.config.get_text_config(), "num_hidden_layers", None)
        sizes = {
            name: sum(p.numel() for p in module.parameters())
            for name, module in lm.named_modules()
            if isinstance(module, nn.ModuleList)
            and len(module) == depth
            and not any(tower in name for tower in ("vision", "visual", "audio"))
        }
        if not sizes:
            raise InputError(f"{lm.config.model_type} models are not supported: no list of blocks was found")
        return Anatomy(lm, max(sizes, key=sizes.__getitem__))

    @property
    def config(self) -> Any:
        return self.lm.config.get_text_config()

    @cached_property
    def blocks(self) -> nn.ModuleList:
        return self.lm.get_submodule(self.blocks_name)

    @property
    def head(self) -> Any:
        return self.lm.get_output_embeddings()

    @property
    def enclosing(self) -> list[nn.Module]:
        """The modules around the blocks, outermost first."""
        names = self.blocks_name.split(".")
        return [self.lm.get_submodule(".".join(names[:end])) for end in range(len(names))]

    @property
    def device(self) -> torch.device:
        """Where inputs go. Offloaded weights sit on "meta", and their hooks move inputs themselves."""
        device = self.lm.get_input_embeddings().weight.device
        return torch.device("cpu") if device.type == "meta" else device

    @cached_property
    def identity(self) -> Identity:
        embedding = self.lm.get_input_embeddings()
        tokens = torch.tensor([[300, 500, 700, 900]], device=self.device) % embedding.weight.shape[0]
        with torch.no_grad():
            weights = embedding(tokens)[..., :6].flatten().tolist()
        config = self.lm.config
        return Identity(
            name=config.name_or_path or config.model_type,
            width=self.config.hidden_size,
            depth=len(self.blocks),
            architecture=config.model_type,
            revision=getattr(config, "_commit_hash", None),
            fingerprint=tuple(float(f"{weight:.4g}") for weight in weights),
        )

    def check(self, *vectors: Vector) -> None:
        """Refuse a vector that was made for another model."""
        for vector in vectors:
            vector.model.check_same(self.identity)
            check_layers(vector.layers, len(self.blocks))

    @cached_property
    def windows(self) -> list[int | None]:
        """How far back each layer attends; None is all the way."""
        window = getattr(self.config, "sliding_window", None)
        kinds = getattr(self.config, "layer_types", None) or ["sliding_attention"] * len(self.blocks)
        return [window if kind == "sliding_attention" else None for kind in kinds]

    @cached_property
    def rescales_past(self) -> float:
        """The length past which rotary positions depend on the longest sequence in a batch."""
        rope = getattr(self.config, "rope_parameters", None) or {}
        if rope.get("rope_type") not in ("longrope", "dynamic"):
            return float("inf")
        return rope.get("original_max_position_embeddings") or self.config.max_position_embeddings

    def is_hooked(self) -> bool:
        """Whether anything outside transformers intercepts the forward pass: a user's hooks, offloading."""
        return any(
            hasattr(module, "_hf_hook")
            or any(
                not str(getattr(hook, "__module__", "")).startswith("transformers.")
                for hook in (*module._forward_hooks.values(), *module._forward_pre_hooks.values())
            )
            for module in self.lm.modules()
        )

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switch dropout off inside the block."""
        training = [module for module in self.lm.modules() if module.training]
        try:
            for module in training:
                module.training = False
            yield
        finally:
            for module in training:
                module.training = True


def check_causal(config: Any) -> None:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    if getattr(config, "is_encoder_decoder", False):
        kind = "an encoder-decoder"
    elif config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not getattr(config, "is_decoder", False):
        kind = "an encoder-only"
    else:
        return
    name = config.name_or_path or config.model_type
    raise InputError(f"{name} is {kind} model ({config.model_type}): steering needs a causal language model")


def hidden_of(output: Any) -> Tensor:
    """The residual stream [row, token, dim] in what a block returned. Gemma 3n has four; 0 is active."""
    hidden = output if isinstance(output, Tensor) else output[0]
    return hidden[0] if hidden.ndim == 4 else hidden


def with_hidden(output: Any, hidden: Tensor) -> Any:
    """A block's output with its residual stream replaced. Parallel streams all move by the same step."""
    if not isinstance(output, Tensor):
        return type(output)([with_hidden(output[0], hidden), *output[1:]])
    return output + (hidden - output[0]) if output.ndim == 4 else hidden
