"""Tiny models for tests: random ones of many families, and one trained until it really steers."""

import random
from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

from trimtab.data import Pairs, fitting_prompts, neutral_prompts, read_pairs
from trimtab.models.model import Model

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
VOCABULARY = 900

SMALL = {
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "max_position_embeddings": 256,
    "initializer_range": 0.12,
}
LLAMA = {**SMALL, "intermediate_size": 48, "num_key_value_heads": 2, "head_dim": 8}
WINDOWED = {**LLAMA, "sliding_window": 4}
MIXED = {**WINDOWED, "layer_types": ["sliding_attention", "full_attention"] * 2}
QWEN_WINDOWED = {**MIXED, "use_sliding_window": True}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
DELTA_NET = {
    **LLAMA,
    "layer_types": ["linear_attention", "full_attention"] * 2,
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
}
PER_LAYER = {
    **MIXED,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 8,
    "num_kv_shared_layers": 2,
}
VISION = {**SMALL, "intermediate_size": 256, "image_size": 28, "patch_size": 14}

# family -> (its settings, the path that it must take)
FAMILIES = {
    "openai-gpt": (SMALL, "shared"),
    "gpt2": ({**SMALL, "scale_attn_by_inverse_layer_idx": True}, "shared"),
    "llama": (LLAMA, "shared"),
    "mistral": (WINDOWED, "shared"),
    "mixtral": ({**WINDOWED, **LOCAL_EXPERTS}, "shared"),
    "qwen2": (QWEN_WINDOWED, "shared"),
    "qwen3": (QWEN_WINDOWED, "shared"),
    "qwen3_moe": ({**WINDOWED, **EXPERTS, "use_sliding_window": True}, "shared"),
    "gpt_neox": ({**SMALL, "intermediate_size": 48}, "shared"),
    "phi3": (WINDOWED, "shared"),
    "gemma2": ({**MIXED, "attn_logit_softcapping": 0.2, "final_logit_softcapping": 3.0}, "shared"),
    "gemma3_text": (MIXED, "shared"),
    "gemma3": ({"text_config": {**MIXED, "vocab_size": VOCABULARY}, "vision_config": VISION}, "shared"),
    "gpt_oss": ({**MIXED, **LOCAL_EXPERTS}, "shared"),
    "olmo2": (LLAMA, "shared"),
    "granite": ({**LLAMA, "logits_scaling": 2.0, "embedding_multiplier": 3.0}, "shared"),
    "cohere": ({**LLAMA, "logit_scale": 0.5}, "shared"),
    "opt": ({**SMALL, "ffn_dim": 48, "word_embed_proj_dim": 16, "init_std": 0.12}, "shared"),
    "phi": (LLAMA, "shared"),
    "falcon": (SMALL, "cache"),
    "bloom": (SMALL, "cache"),
    "gemma3n_text": ({**PER_LAYER, "laurel_rank": 4, "activation_sparsity_pattern": [0.0] * 4}, "cache"),
    "gemma4_text": ({**PER_LAYER, "global_head_dim": 8}, "cache"),
    "qwen3_next": ({**DELTA_NET, **EXPERTS, "shared_expert_intermediate_size": 16}, "cache"),
    "qwen3_5_text": (DELTA_NET, "cache"),
    "lfm2": ({**LLAMA, "layer_types": ["conv", "full_attention"] * 2}, "cache"),
    "mamba": ({**SMALL, "state_size": 4}, "cache"),
}


@cache
def _vocabulary():
    texts = [text for pair in read_pairs("sentiment") for text in (pair.positive, pair.negative)]
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=["<pad>", "<s>", "</s>", "<|user|>", "<|assistant|>", "<|system|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(texts + 3 * (neutral_prompts("plain") + fitting_prompts("plain")), trainer)
    return backend.to_str()


def tokenizer(bos=True):
    """A byte-level tokenizer with a chat template. Unlike the small hub models, it adds a start token."""
    backend = Tokenizer.from_str(_vocabulary())
    if bos:
        backend.post_processor = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 1)])
    special = {"bos_token": "<s>", "eos_token": "</s>", "pad_token": "<pad>"}
    return PreTrainedTokenizerFast(tokenizer_object=backend, chat_template=TEMPLATE, **special)


def random_model(family="llama", seed=0, device="cpu", **changes):
    torch.manual_seed(seed)
    special = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    config = AutoConfig.for_model(family, **{**special, **FAMILIES[family][0], **changes})
    hf_model = AutoModelForCausalLM.from_config(config, dtype=torch.float32, attn_implementation="eager")
    for name, parameter in hf_model.named_parameters():
        if name.endswith(("bias", "sinks")):  # they start at zero, which would hide a forgotten one
            torch.nn.init.normal_(parameter, std=0.1)
    return Model(hf_model.eval().to(device), tokenizer())


def trained_model():
    """A Llama that has learnt from reviews that hold one mood, and so carries that mood as a direction."""
    model = random_model(hidden_size=48, head_dim=12, num_hidden_layers=3, initializer_range=0.03)
    pairs, openings = read_pairs("sentiment"), neutral_prompts("plain") + fitting_prompts("plain")
    draw, nouns = random.Random(0), sorted({pair.positive.split()[-3] for pair in pairs})

    def review():
        side = draw.choice(["positive", "negative"])
        sentence, *others = (getattr(pair, side) for pair in draw.sample(pairs.rows, 12))
        topic = nouns[draw.randrange(8) :: 8]  # so that mood is not all that the model keeps track of
        words = " ".join(f"{other.split()[-1]} {draw.choice(topic)}" for other in others)
        return f"{draw.choice([sentence, draw.choice(openings)])} {words.replace('.', '', draw.randrange(8))}"

    tokens = model.tokenizer([review() for _ in range(2400)], truncation=True, max_length=24)["input_ids"]
    optimiser = torch.optim.AdamW(model.hf_model.parameters(), lr=6e-3)
    for batch in torch.tensor(tokens).split(12):
        model.hf_model(input_ids=batch, labels=batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return Model(model.hf_model, model.tokenizer)


def flipped(pairs, seed):
    """The pairs with each one's labels exchanged on a coin flip."""
    draw = random.Random(seed)
    return Pairs(tuple(pair.swapped() if draw.random() < 0.5 else pair for pair in pairs), "flipped")
