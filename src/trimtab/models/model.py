"""A language model with its tokenizer."""

from pathlib import Path
from typing import Any

import torch

from trimtab.errors import InputError, choose
from trimtab.files import PathLike
from trimtab.models.anatomy import Anatomy, check_causal

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


class Model:
    """A transformers causal language model and its tokenizer. trimtab leaves both as it finds them."""

    def __init__(self, hf_model: Any, tokenizer: Any) -> None:
        self.hf_model = hf_model
        self.tokenizer = tokenizer
        self.anatomy = Anatomy.of(hf_model)
        self.identity = self.anatomy.identity
        self.name = self.identity.name
        self.depth = len(self.anatomy.blocks)
        self.width = self.identity.width
        self.path: str | None = None  # "shared", "cache" or "plain"; the engine decides at first use
        self.batch_scale = 1.0  # halves whenever the device runs out of memory

    @property
    def device(self) -> torch.device:
        return self.anatomy.device

    @property
    def dtype(self) -> torch.dtype:
        return self.anatomy.lm.dtype

    @property
    def context(self) -> int | None:
        """The longest sequence that the model takes."""
        return getattr(self.anatomy.config, "max_position_embeddings", None)

    @property
    def stop_tokens(self) -> list[int]:
        stops = getattr(getattr(self.anatomy.lm, "generation_config", None), "eos_token_id", None)
        stops = stops if isinstance(stops, list) else [stops]
        return sorted({*stops, self.tokenizer.eos_token_id} - {None})

    def __repr__(self) -> str:
        return f"Model({self.name!r}, {self.depth} x {self.width}, {self.dtype}, {self.device})"


def load(
    name: PathLike,
    *,
    device: str | None = None,
    dtype: str | torch.dtype | None = None,
    revision: str | None = None,
    tokenizer: str | None = None,
    trust_remote_code: bool = False,
) -> Model:
    """Load a model from the hub or a folder; OpenAI's original GPT-1 folder and PEFT adapters work too.

    `device` is "cpu", "cuda", "cuda:1" or "auto" (spread over devices); by default a GPU if there is one.
    `dtype` defaults to float32 on a CPU and to the checkpoint's own on a GPU. `tokenizer` names another
    model's tokenizer, or "original" for GPT-1's. A model's own code runs only with `trust_remote_code`.
    """
    from trimtab.models import gpt1

    device = _device(device)
    if isinstance(dtype, str):
        dtype = choose("dtype", dtype, DTYPES)
    dtype = dtype or (torch.float32 if device == "cpu" else None)
    if gpt1.is_original_folder(Path(name)):
        shards = gpt1.load_shards(Path(name)).to(None if device == "auto" else device, dtype)
        return Model(shards, gpt1.tokenizer_from_folder(Path(name)))
    source = str(Path(name).resolve()) if Path(name).exists() else str(name)
    options = {"revision": revision, "trust_remote_code": trust_remote_code}
    try:
        hf_model, base = _weights(source, device, dtype, options)
        own = _tokenizer(source, base, options) if tokenizer in (None, "original") else None
        if tokenizer == "original":
            return Model(hf_model, gpt1.tokenizer_from_hub(own))
        return Model(hf_model, own or _tokenizer(str(tokenizer), None, {}))
    except (InputError, torch.OutOfMemoryError):
        raise
    except Exception as error:  # the hub, safetensors and tokenizers each raise types of their own
        raise InputError(_explain(str(name), error)) from error


def _device(device: str | None) -> str:
    if device is None:
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        if device != "auto":
            torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError):
        raise InputError(f'device "{device}" is not available here: try "cpu"') from None
    return device


def _weights(source: str, device: str, dtype: Any, options: dict[str, Any]) -> tuple[Any, str | None]:
    """The model, and the name of its base if `source` is an adapter."""
    from transformers import AutoConfig, AutoModelForCausalLM

    is_adapter = (Path(source) / "adapter_config.json").exists()
    if not is_adapter:
        check_causal(AutoConfig.from_pretrained(source, **options))
    hf_model, report = AutoModelForCausalLM.from_pretrained(
        source,
        dtype=dtype or "auto",
        device_map="auto" if device == "auto" else None,
        output_loading_info=True,
        **options,
    )
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{source} lacks weights that a causal language model needs, such as {missing[0]}")
    base = next(iter(hf_model.peft_config.values())).base_model_name_or_path if is_adapter else None
    return (hf_model if device == "auto" else hf_model.to(device)), base


def _tokenizer(source: str, base: str | None, options: dict[str, Any]) -> Any:
    from transformers import AutoTokenizer

    if base and not (Path(source) / "tokenizer_config.json").exists():
        source = base
    tokenizer = AutoTokenizer.from_pretrained(source, **options)
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(f"{source} has no tokenizer files")
    return tokenizer


def _explain(name: str, error: Exception) -> str:
    message = " ".join(str(error).split())
    if "trust_remote_code" in message:
        return f"{name} needs to run its own code: pass --trust-remote-code if you trust it"
    if Path(name).exists():
        return f"cannot load a model from {name}: {message[:200]}"
    cause = message.partition(". ")[0][:200]
    return f'cannot load model "{name}": no such folder, and the hub did not give it ({cause})'
