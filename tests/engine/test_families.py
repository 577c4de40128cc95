"""Every family gives the results of a plain hook loop, on the path that the docs promise."""

import pytest
import torch

from tests import reference, toys
from trimtab.engine.edits import Edit
from trimtab.engine.nucleus import Sampling
from trimtab.engine.paths import path_for
from trimtab.engine.record import record
from trimtab.engine.sample import sample
from trimtab.engine.score import Scores, propensity_terms
from trimtab.engine.steer import steer
from trimtab.models.model import Model
from trimtab.models.text import encode_pairs
from trimtab.vectors.vector import Vector


def assert_equals_hook_loop(model, pairs, positions):
    encoded = encode_pairs(model, pairs, "plain")
    activations = record(model, pairs, format="plain")
    for n, (positive, _) in enumerate(encoded):
        _, outputs = reference.forward(model, positive.prompt + positive.completion)
        torch.testing.assert_close(activations.positive[:, n], outputs[:, -1], atol=2e-4, rtol=1e-3)

    noise = torch.randn(model.depth, model.width, generator=torch.Generator().manual_seed(0))
    steps = torch.nn.functional.normalize(noise, dim=1) * activations.residual_norms[:, None] * 0.5
    plans = [{2: steps[2]}, {}, {3: steps[3]}, {0: steps[0], 2: -steps[2]}, {1: steps[1]}]
    conditions = [tuple(Edit(n, step, positions=positions) for n, step in plan.items()) for plan in plans]

    def propensities(plan):
        return torch.tensor([reference.propensity(model, sides, plan, positions) for sides in encoded])

    terms = propensity_terms(model, pairs, "plain")
    expected = torch.stack([propensities(plan) for plan in plans])
    assert (expected[0] - expected[1]).abs().max() > 0.01
    torch.testing.assert_close(Scores(model, terms, positions).under(conditions), expected, atol=2e-4, rtol=0)

    slopes = Scores(model, terms, positions, apart=True).slopes([1, 3], steps[[1, 3], None])
    for layer, slope in zip([1, 3], slopes[..., 0], strict=True):
        expected = torch.stack(
            [reference.slope(model, sides, layer, steps[layer], positions) for sides in encoded]
        )
        torch.testing.assert_close(slope, expected, atol=1e-3, rtol=1e-3)

    prompts = [encoded[n][0].prompt for n in (0, 2, 4)]
    samples = sample(model, prompts, conditions[:4], Sampling(5, temperature=0), measure=True)
    for c, plan in enumerate(plans[:4]):
        for p, prompt in enumerate(prompts):
            text = reference.greedy(model, prompt, 5, plan, positions)
            assert samples.tokens[c, p, 0] == text
            assert samples.nll[c, p, 0] == pytest.approx(reference.nll(model, prompt, text), abs=2e-4)

    with steer(model.hf_model, Vector(plans[3], model.identity), positions=positions):
        inputs = torch.tensor(prompts[:1], device=model.device)
        generated = model.hf_model.generate(input_ids=inputs, max_new_tokens=5, do_sample=False)
    assert tuple(generated[0, inputs.shape[1] :].tolist()) == samples.tokens[3, 0, 0]


@pytest.mark.parametrize("positions", ["response", "all"])
@pytest.mark.parametrize("family", toys.FAMILIES)
def test_family_equals_hook_loop(family, positions, ragged, device):
    model = toys.random_model(family, device=device)
    assert_equals_hook_loop(model, ragged, positions)
    assert path_for(model, 100) == toys.FAMILIES[family][1]


@pytest.mark.parametrize("positions", ["response", "all"])
def test_plain_path_equals_hook_loop(model, ragged, positions):
    model.path = "plain"
    assert_equals_hook_loop(model, ragged, positions)


@pytest.mark.parametrize("positions", ["response", "all"])
def test_tiny_batches_equal_hook_loop(model, ragged, positions):
    model.batch_scale = 1e-9
    assert_equals_hook_loop(model, ragged, positions)


def test_rotary_scaling_that_switches_with_length_equals_hook_loop(ragged):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 4, "long_factor": [5.0] * 4}
    model = toys.random_model(
        "phi3", rope_parameters=rope, original_max_position_embeddings=7, sliding_window=None
    )
    assert path_for(model, 8) != "shared"
    assert_equals_hook_loop(model, ragged, "response")


def test_peft_adapter_equals_hook_loop(model, ragged):
    peft = pytest.importorskip("peft")
    config = peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", init_lora_weights=False)
    adapted = Model(peft.get_peft_model(model.hf_model, config), model.tokenizer)
    assert_equals_hook_loop(adapted, ragged, "response")
    assert adapted.path == "shared"


@pytest.mark.parametrize("positions", ["response", "all"])
def test_offloaded_model_equals_hook_loop(ragged, tmp_path, device, positions):
    pytest.importorskip("accelerate")
    whole = toys.random_model()
    whole.hf_model.save_pretrained(tmp_path)
    main = 0 if device == "cuda" else "cpu"
    places = {f"model.layers.{n}": place for n, place in enumerate([main, "disk", "cpu", "disk"])}
    places |= {"model.embed_tokens": main, "model.rotary_emb": main, "model.norm": main, "lm_head": "disk"}
    offloaded = type(whole.hf_model).from_pretrained(
        tmp_path, device_map=places, offload_folder=tmp_path / "o"
    )
    model = Model(offloaded, whole.tokenizer)
    assert any(parameter.is_meta for parameter in offloaded.parameters())
    model.identity.check_same(whole.identity)
    assert_equals_hook_loop(model, ragged, positions)


def test_users_own_hooks_are_honoured(model, ragged):
    assert path_for(model, 10) == "shared"
    model.anatomy.blocks[1].mlp.register_forward_hook(lambda module, args, output: output * 0)
    assert_equals_hook_loop(model, ragged, "response")


def test_offset_logits_in_half_precision_do_not_hide_a_wrong_path():
    model = toys.random_model("bloom")
    model.hf_model.lm_head.bias = torch.nn.Parameter(torch.full((toys.VOCABULARY,), 400.0))
    model.hf_model.bfloat16()
    assert path_for(model, 10) != "shared"
