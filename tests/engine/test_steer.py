import copy

import pytest
import torch

import trimtab
from tests import reference, toys
from trimtab.engine.edits import condition
from trimtab.engine.nucleus import Sampling
from trimtab.engine.sample import sample

PROMPTS = [(1, 40, 41, 42, 43, 44), (1, 50), (1, 60, 61, 62)]


def generate(model, prompts, **options):
    width = max(map(len, prompts))
    tokens = torch.tensor([(0,) * (width - len(p)) + p for p in prompts], device=model.device)
    out = model.hf_model.generate(tokens, attention_mask=(tokens > 0).long(), max_new_tokens=6, **options)
    return [tuple(row) for row in out[:, width:].tolist()]


@pytest.mark.parametrize("use_cache", [True, False])
@pytest.mark.parametrize("positions", ["response", "all"])
def test_each_row_of_a_ragged_batch_equals_teacher_forcing(model, vector, use_cache, positions):
    expected = [reference.greedy(model, prompt, 6, vector.directions, positions) for prompt in PROMPTS]
    with trimtab.steer(model.hf_model, vector, positions=positions):
        assert generate(model, PROMPTS, use_cache=use_cache) == expected
        assert generate(model, PROMPTS[1:2], use_cache=use_cache) == expected[1:2]
    assert generate(model, PROMPTS)[0][0] != expected[0][0]


def test_strength_zero_equals_no_vector_also_after_strength_four(model, vector):
    before = generate(model, PROMPTS)
    with trimtab.steer(model.hf_model, vector, 4):
        assert generate(model, PROMPTS) != before
    with trimtab.steer(model.hf_model, vector, 0):
        assert generate(model, PROMPTS) == before


def test_bare_forward_pass_needs_prompt_lengths(model, vector):
    tokens = torch.tensor([[0, 0, 1, 50, 51, 52], [1, 40, 41, 42, 43, 44]], device=model.device)
    with pytest.raises(trimtab.InputError, match="prompt_lengths"), trimtab.steer(model.hf_model, vector):
        model.hf_model(tokens)
    with trimtab.steer(model.hf_model, vector, prompt_lengths=[2, 5]):
        log_p = model.hf_model(tokens, attention_mask=(tokens > 0).long()).logits.log_softmax(-1).cpu()
    for row, (text, start) in enumerate([((1, 50, 51, 52), 1), (PROMPTS[0], 4)]):
        expected = reference.forward(model, text, vector.directions, start)[0]
        torch.testing.assert_close(log_p[row, -len(text) :], expected, atol=1e-4, rtol=0)


def snapshot(model):
    hf_model = model.hf_model
    modules = [
        (len(m._forward_hooks), len(m._forward_pre_hooks), m.training, sorted(vars(m)))
        for m in hf_model.modules()
    ]
    weights = {name: (p.requires_grad, p.grad, p.sum().item()) for name, p in hf_model.named_parameters()}
    tokenizer = model.tokenizer.padding_side, model.tokenizer.pad_token
    return modules, weights, list(hf_model.state_dict()), hf_model.config._attn_implementation, tokenizer


@pytest.mark.parametrize("path", ["shared", "plain"])
def test_interrupt_leaves_the_model_as_it_was(model, vector, ragged, monkeypatch, path):
    model.path = path
    model.hf_model.train()
    before = snapshot(model)
    trimtab.forecast(model, vector, ragged)

    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(model.anatomy.blocks[0].mlp), "forward", interrupt)
    with pytest.raises(KeyboardInterrupt), trimtab.steer(model.hf_model, vector):
        generate(model, PROMPTS)
    with pytest.raises(KeyboardInterrupt):
        trimtab.sweep(model, vector, ragged)
    assert snapshot(model) == before


def test_dropout_of_a_model_in_training_mode_is_ignored(ragged):
    model = toys.random_model("gpt2")
    expected = trimtab.record(model, ragged).difference
    model.hf_model.train()
    for model.path in ("shared", "plain"):
        torch.testing.assert_close(trimtab.record(model, ragged).difference, expected)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_float32_vector_works_in_half_precision(model, vector, ragged, dtype):
    half = trimtab.Model(copy.deepcopy(model.hf_model).to(dtype), model.tokenizer)
    slope = trimtab.sweep(model, vector, ragged).slope[0]
    assert trimtab.sweep(half, vector, ragged).slope[0] == pytest.approx(slope, abs=0.1, rel=0.1)
    assert half.path == "shared"
    with trimtab.steer(half.hf_model, vector):
        steered = generate(half, PROMPTS)
    assert steered != generate(half, PROMPTS)


def test_another_models_vector_is_refused_unless_unbound(vector):
    other = toys.random_model(seed=1)
    with pytest.raises(trimtab.InputError, match="another model"), trimtab.steer(other.hf_model, vector):
        pass
    with trimtab.steer(other.hf_model, vector.for_any_model()):
        steered = generate(other, PROMPTS[:1])[0]
    assert steered == reference.greedy(other, PROMPTS[0], 6, vector.directions)


def test_several_vectors_equal_their_sum(model, vector):
    other = vector.with_directions({3: vector.values.flip(0)})
    expected = [reference.greedy(model, p, 6, (2 * vector - other).directions) for p in PROMPTS]
    with trimtab.steer(model.hf_model, [vector, other], [2, -1]):
        assert generate(model, PROMPTS) == expected


def test_remove_and_cap_change_only_the_component_along_the_vector(model, vector):
    axis, before = vector.values / vector.values.norm(), reference.forward(model, PROMPTS[0])[1][1]
    along = before @ axis
    level = float(along.median() / vector.values.norm())
    for mode, strength, expected in (
        ("remove", 1, 0 * along),
        ("cap", level, along.clamp(max=along.median())),
    ):
        with trimtab.steer(model.hf_model, vector, strength, mode=mode, positions="all"):
            after = reference.forward(model, PROMPTS[0])[1][1]
            hooked = generate(model, PROMPTS[:1])[0]
        torch.testing.assert_close(after, before + (expected - along)[:, None] * axis)
        ours = sample(
            model, PROMPTS[:1], [condition(vector, strength, mode, "all")], Sampling(6, temperature=0)
        )
        assert ours.tokens[0, 0, 0] == hooked
