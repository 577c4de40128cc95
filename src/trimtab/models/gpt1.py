"""GPT-1 as OpenAI released it: NumPy shards, and an ftfy + spaCy + BPE tokenizer."""

import json
import math
import re
from pathlib import Path
from typing import Any

import numpy as np
import torch

from trimtab.errors import InputError

SHARDS = 10
SHAPES, VOCABULARY, MERGES = "params_shapes.json", "encoder_bpe_40000.json", "vocab_40000.bpe"
HEAD_WIDTH = 64
BLOCK_PARTS = ("attn.c_attn", "attn.c_proj", "ln_1", "mlp.c_fc", "mlp.c_proj", "ln_2")
STRAIGHT = str.maketrans({"—": "-", "–": "-", "―": "-", "…": "...", "´": "'"})
PUNCTUATION_RUN = re.compile(r"([-~!\";?+,()\\/*\[\]{}|_])\1*")


def is_original_folder(folder: Path) -> bool:
    return not (folder / "config.json").exists() and any(folder.glob("params_*"))


def parameter_names(depth: int) -> list[str]:
    """transformers' names for the arrays, in the order of the shards."""
    blocks = [
        f"h.{n}.{part}.{kind}" for n in range(depth) for part in BLOCK_PARTS for kind in ("weight", "bias")
    ]
    return ["positions_embed.weight", "tokens_embed.weight", *blocks]


def load_shards(folder: Path) -> Any:
    """The shards are consecutive pieces of one flat array, which the list of shapes cuts up."""
    from transformers import OpenAIGPTConfig, OpenAIGPTLMHeadModel

    shapes = _read(folder / SHAPES, lambda path: json.loads(path.read_bytes()))
    shards = [_read(folder / f"params_{n}.npy", np.load) for n in range(SHARDS)]
    sizes = [math.prod(shape) for shape in shapes]
    if (found := sum(shard.size for shard in shards)) != sum(sizes):
        shortest = min(range(SHARDS), key=lambda n: shards[n].size)
        raise InputError(
            f"{folder}: the shards hold {found:,} values where {SHAPES} lists {sum(sizes):,}; "
            f"the shortest is params_{shortest}.npy"
        )
    (context, width), (vocabulary, _) = shapes[:2]
    depth = (len(shapes) - 2) // (2 * len(BLOCK_PARTS))
    config = OpenAIGPTConfig(
        vocab_size=vocabulary, n_positions=context, n_embd=width, n_layer=depth, n_head=width // HEAD_WIDTH
    )
    config.name_or_path = str(folder.resolve())
    model = OpenAIGPTLMHeadModel(config).eval()
    arrays = torch.from_numpy(np.concatenate(shards)).split(sizes)
    with torch.no_grad():
        for name, array in zip(parameter_names(depth), arrays, strict=True):
            parameter = model.transformer.get_parameter(name)
            parameter.copy_(array.view_as(parameter))
    return model


def _read(path: Path, reader: Any) -> Any:
    if not path.is_file():
        raise InputError(f"{path} is missing from the GPT-1 folder")
    try:
        return reader(path)
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is short or damaged ({error})") from None


def tokenizer_from_folder(folder: Path) -> "OriginalTokenizer":
    vocabulary = _read(folder / VOCABULARY, lambda path: json.loads(path.read_bytes()))
    lines = _read(folder / MERGES, lambda path: path.read_text("utf-8")).split("\n")[1:]
    return OriginalTokenizer(vocabulary, [line.split() for line in lines if line])


def tokenizer_from_hub(tokenizer: Any) -> "OriginalTokenizer":
    """The original tokenizer over the vocabulary of the hub's, which splits words differently."""
    bpe = json.loads(tokenizer.backend_tokenizer.to_str())["model"]
    if bpe.get("end_of_word_suffix") != "</w>":
        raise InputError('the "original" tokenizer is GPT-1\'s, and this model is not GPT-1')
    return OriginalTokenizer(bpe["vocab"], bpe["merges"])


class OriginalTokenizer:
    """The part of transformers' tokenizer interface that trimtab uses, with GPT-1's own word splitting."""

    bos_token_id = eos_token_id = chat_template = None
    all_special_ids: tuple[int, ...] = ()

    def __init__(self, vocabulary: dict[str, int], merges: list[list[str]]) -> None:
        from tokenizers.models import BPE

        try:
            import ftfy
            import spacy
        except ImportError:
            raise InputError(
                "GPT-1's original tokenizer needs ftfy and spaCy: install the gpt1 extra"
            ) from None
        self._fix = ftfy.fix_text
        self._words = spacy.blank("en").tokenizer
        self._vocabulary = vocabulary
        self._bpe = BPE(vocabulary, [(a, b) for a, b in merges], unk_token="<unk>", end_of_word_suffix="</w>")

    def encode(self, text: str, add_special_tokens: bool = False) -> list[int]:
        text = PUNCTUATION_RUN.sub(r" \g<0> ", self._fix(text).translate(STRAIGHT))
        text = re.sub(r"[^\S\n]+", " ", re.sub(r"\s*\n\s*", " \n ", text)).strip()
        words = [word.text.lower().strip(" ") for word in self._words(text)]
        return [token.id for word in words for token in self._bpe.tokenize(word)]

    def __call__(self, texts: list[str], **_: Any) -> dict[str, list[list[int]]]:
        return {"input_ids": [self.encode(text) for text in texts]}

    def get_vocab(self) -> dict[str, int]:
        return self._vocabulary

    def decode(self, tokens: list[int], **_: Any) -> str:
        return "".join(self._bpe.id_to_token(token) or "" for token in tokens).replace("</w>", " ").strip(" ")
