"""The real llama.cpp runs an exported vector as we do."""

import json
import shutil
import socket
import subprocess
import time
from dataclasses import replace

import gguf
import httpx
import pytest
import torch

import trimtab
from tests.needs import unavailable


def write_model(model, path):
    """A Llama with a byte-level tokenizer as a float32 GGUF."""
    config, writer = model.hf_model.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(model.tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    merges = json.loads(model.tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(merge) for merge in merges])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in model.hf_model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, not halves
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).reshape(weight.shape)
        writer.add_tensor(names.get_name(name, [".weight"]), weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def llama_log_probs(model_path, vector_path, tokens):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --offline --no-ui -fa off -ctk f32 -ctv f32 -c 256".split()
    command = ["llama-server", "-m", model_path, "--control-vector", vector_path, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            client = httpx.Client(
                base_url=f"http://127.0.0.1:{port}", transport=httpx.HTTPTransport(retries=7)
            )
            deadline = time.monotonic() + 60
            while client.get("/health").status_code != 200 and time.monotonic() < deadline:
                time.sleep(0.2)
            answer = client.post(
                "/completion", json={"prompt": tokens, "n_predict": 1, "n_probs": 20}, timeout=60
            )
        finally:
            server.kill()
    return {top["id"]: top["logprob"] for top in answer.json()["completion_probabilities"][0]["top_logprobs"]}


def test_llama_cpp_matches_our_log_probabilities_and_not_one_layer_off(hub_model, tmp_path):
    if not shutil.which("llama-server"):
        unavailable("llama-server is not on PATH: install llama.cpp from conda-forge")
    model = hub_model("HuggingFaceTB/SmolLM2-135M-Instruct")
    write_model(model, tmp_path / "model.gguf")
    vectors = trimtab.extract(trimtab.record(model, trimtab.read_pairs("sentiment")[::20]))
    vector = replace(vectors[15].at_relative_norm(0.3), positions="all")
    tokens = model.tokenizer.encode("We walked into the old house and it was")
    with trimtab.steer(model.hf_model, vector, 1.5), torch.no_grad():
        ours = model.hf_model(torch.tensor([tokens])).logits[0, -1].log_softmax(-1)

    def difference(exported):
        trimtab.export(exported, tmp_path / "v.gguf", strength=1.5)
        theirs = llama_log_probs(tmp_path / "model.gguf", tmp_path / "v.gguf", tokens)
        return max(abs(float(ours[token]) - value) for token, value in theirs.items())

    assert difference(vector) == pytest.approx(0, abs=2e-3)
    assert difference(vector.with_directions({16: vector.values})) > 0.1
