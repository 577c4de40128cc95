"""Models and pairs to time. On a machine with no hub, models are random weights in real shapes."""

import random

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import trimtab
from tests import toys

SHAPES = {
    "qwen3-4b-shape": {
        "model_type": "qwen3",
        "hidden_size": 2560,
        "intermediate_size": 9728,
        "num_hidden_layers": 36,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "head_dim": 128,
        "vocab_size": 151936,
        "tie_word_embeddings": True,
    }
}
WORDS = 5000


def load(name):
    if name == "toy":
        return toys.trained_model()
    if name not in SHAPES:
        return trimtab.load(name)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        hf_model = AutoModelForCausalLM.from_config(
            AutoConfig.for_model(**SHAPES[name]), dtype=torch.bfloat16
        )
    backend = Tokenizer(models.WordLevel({f"w{n}": n for n in range(hf_model.config.vocab_size)}, "w0"))
    backend.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return trimtab.Model(hf_model.eval(), PreTrainedTokenizerFast(tokenizer_object=backend))


def random_pairs(model, count, prompt, completion, seed=0):
    """Pairs of single-token words with no shared prefix. `prompt` is a range of lengths."""
    draw, tokenizer = random.Random(seed), model.tokenizer
    words = [tokenizer.decode([n]).strip() for n in range(1000, 1000 + WORDS)]
    words = sorted(
        {w for w in words if w.isalnum() and len(tokenizer.encode(f" {w}", add_special_tokens=False)) == 1}
    )

    def text(length):
        return " ".join(draw.sample(words, length))

    rows = [(text(draw.randint(*prompt)), text(2 * completion).split()) for _ in range(count)]
    return trimtab.read_pairs(
        [(p, " ".join(both[:completion]), " ".join(both[completion:])) for p, both in rows]
    )
