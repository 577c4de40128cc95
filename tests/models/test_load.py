import json

import pytest
import torch
from transformers import BertConfig, LlamaModel

import trimtab
from tests import reference, toys


def test_encoder_only_model_is_refused(tmp_path):
    BertConfig().save_pretrained(tmp_path)
    with pytest.raises(trimtab.InputError, match="encoder-only"):
        trimtab.load(tmp_path)


def test_checkpoint_without_a_head_is_refused_rather_than_given_a_random_one(model, tmp_path):
    LlamaModel(model.hf_model.config).save_pretrained(tmp_path)
    with pytest.raises(trimtab.InputError, match="lm_head"):
        trimtab.load(tmp_path)


def test_remote_code_does_not_run_unless_asked(tmp_path):
    config = {"model_type": "homemade", "auto_map": {"AutoConfig": "own.C", "AutoModelForCausalLM": "own.M"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(trimtab.InputError, match="--trust-remote-code"):
        trimtab.load(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_cpu_defaults_to_float32_and_the_fingerprint_survives_any_dtype(model, tmp_path):
    model.hf_model.bfloat16().save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    assert trimtab.load(tmp_path, device="cpu").dtype == torch.float32
    trimtab.load(tmp_path, dtype="float16").identity.check_same(model.identity)
    with pytest.raises(trimtab.InputError, match="weights differ"):
        toys.random_model(seed=1).identity.check_same(model.identity)


def test_adapter_folder_loads_with_its_base(trained_folder, tmp_path):
    peft = pytest.importorskip("peft")
    base = trimtab.load(trained_folder, device="cpu")
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(base.hf_model, config)
    adapted.save_pretrained(tmp_path)
    expected = reference.forward(trimtab.Model(adapted, base.tokenizer), (1, 9, 8))[0]
    torch.testing.assert_close(
        reference.forward(trimtab.load(tmp_path, device="cpu"), (1, 9, 8))[0], expected
    )
