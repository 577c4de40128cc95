"""OpenAI's shards are not on the hub, so the hub's weights are written into their layout and read back."""

import json
import math
import os

import numpy as np
import pytest

import trimtab
from tests import reference
from trimtab.engine.nucleus import Sampling
from trimtab.engine.sample import sample
from trimtab.models import gpt1

pytest.importorskip("spacy")


@pytest.fixture(scope="module")
def hub(hub_model):
    return hub_model("openai-community/openai-gpt")


@pytest.fixture(scope="module")
def folder(hub, tmp_path_factory):
    folder, body = tmp_path_factory.mktemp("gpt1"), hub.hf_model.transformer
    arrays = [body.positions_embed.weight, body.tokens_embed.weight]
    for block in body.h:
        for part in (
            block.attn.c_attn,
            block.attn.c_proj,
            block.ln_1,
            block.mlp.c_fc,
            block.mlp.c_proj,
            block.ln_2,
        ):
            arrays += [part.weight[None] if part.weight.ndim == 2 else part.weight, part.bias]
    (folder / "params_shapes.json").write_text(json.dumps([list(array.shape) for array in arrays]))
    flat = np.concatenate([array.detach().numpy().ravel() for array in arrays])
    for n, shard in enumerate(np.array_split(flat, 10)):
        np.save(folder / f"params_{n}.npy", shard)
    bpe = json.loads(hub.tokenizer.backend_tokenizer.to_str())["model"]
    (folder / "encoder_bpe_40000.json").write_text(json.dumps(bpe["vocab"]))
    merges = "".join(f"{a} {b}\n" for a, b in bpe["merges"])
    (folder / "vocab_40000.bpe").write_text(f"#version: 0.2\n{merges}", "utf-8")
    return folder


def test_original_folder_gives_a_model_that_speaks_english(folder, hub):
    model = trimtab.load(folder, device="cpu")
    model.identity.check_same(hub.identity)
    text = tuple(model.tokenizer.encode("She opened the door and walked into the room. He didn't look up."))
    assert math.exp(-reference.token_log_probs(model, text[:1], text[1:]).mean()) < 15
    prompt = tuple(model.tokenizer.encode("The capital of France is"))
    continued = sample(model, [prompt], [()], Sampling(4, temperature=0)).tokens[0, 0, 0]
    assert continued == reference.greedy(hub, prompt, 4)


def test_original_tokenizer_splits_as_spacy_does(hub):
    tokenizer = gpt1.tokenizer_from_hub(hub.tokenizer)
    tokens = tokenizer.encode("He didn’t—well…  GO!!\n\n(cafÃ©)")
    assert tokenizer.decode(tokens) == "he did n't - well ... go ! ! \n ( café )"


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: None, "params_4.npy is missing"),
        (lambda path: path.write_bytes(b"\x93NUMPY"), "params_4.npy is short or damaged"),
        (lambda path: np.save(path, np.zeros(5, np.float32)), "the shortest is params_4.npy"),
    ],
)
def test_missing_or_short_shard_is_named(folder, tmp_path, damage, message):
    for path in folder.iterdir():
        if path.name != "params_4.npy":
            os.link(path, tmp_path / path.name)
    damage(tmp_path / "params_4.npy")
    with pytest.raises(trimtab.InputError, match=message):
        trimtab.load(tmp_path)
