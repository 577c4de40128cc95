import pytest
import torch

import trimtab
from tests import reference
from trimtab.data import Pairs
from trimtab.engine import record as recording
from trimtab.models.shadow import Shadow
from trimtab.models.text import encode_pairs


def test_batch_size_order_and_padding_side_do_not_change_a_vector(model, ragged):
    whole = trimtab.record(model, ragged).difference
    model.batch_scale, model.tokenizer.padding_side = 1e-9, "left"
    torch.testing.assert_close(trimtab.record(model, Pairs(ragged.rows[::-1])).difference, whole)


def test_last_layer_is_read_before_the_final_norm(model, ragged):
    side = encode_pairs(model, ragged, "chat")[0][0]
    tokens = side.prompt + side.completion
    normed = model.hf_model(
        torch.tensor([tokens], device=model.device), output_hidden_states=True
    ).hidden_states
    read = trimtab.record(model, ragged).positive[-1, 0]
    torch.testing.assert_close(read, reference.forward(model, tokens)[1][-1, -1], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(read, normed[-1][0, -1].cpu(), atol=0.1)


def test_mean_reading_averages_over_the_completion(model, ragged):
    side = encode_pairs(model, ragged, "chat")[3][0]
    expected = reference.forward(model, side.prompt + side.completion)[1][:, len(side.prompt) :].mean(1)
    read = trimtab.record(model, ragged, read="mean").positive[:, 3]
    torch.testing.assert_close(read, expected, atol=1e-4, rtol=1e-4)


def test_rows_are_capped_while_the_mean_covers_every_pair(model, monkeypatch):
    pairs = trimtab.read_pairs("sentiment")[:60]
    whole = trimtab.record(model, pairs)
    monkeypatch.setattr(recording, "SAMPLE_ROWS", 10)
    capped = trimtab.record(model, pairs)
    assert capped.positive.shape[1] == len(capped.units[0]) == 10
    torch.testing.assert_close(capped.difference, (whole.positive - whole.negative).mean(1))
    for row in (capped.positive - capped.negative).transpose(0, 1):
        assert ((whole.positive - whole.negative) - row[:, None]).abs().amax((0, 2)).min() < 1e-5


def test_residual_norm_leaves_out_the_first_position(model, ragged):
    sides = [side for pair in encode_pairs(model, ragged, "chat") for side in pair]
    outputs = torch.cat([reference.forward(model, s.prompt + s.completion)[1][:, 1:] for s in sides], 1)
    activations = trimtab.record(model, ragged)
    torch.testing.assert_close(activations.residual_norms, outputs.norm(dim=-1).mean(1))
    torch.testing.assert_close(activations.channel_std, outputs.std(1, correction=0), atol=1e-4, rtol=1e-3)


def test_unpaired_classes_may_differ_in_size(model):
    rows = [
        {"text": f"day {n} was {'fine' if n % 3 else 'grim'}", "label": int(n % 3 > 0)} for n in range(12)
    ]
    activations = trimtab.record(model, trimtab.read_pairs(rows))
    assert (activations.positive.shape[1], activations.negative.shape[1]) == (8, 4)
    torch.testing.assert_close(
        activations.difference, activations.positive.mean(1) - activations.negative.mean(1)
    )
    assert "alignment" not in trimtab.diagnose(activations)


def test_overflowing_activations_are_refused(model, ragged):
    model.anatomy.blocks[2].mlp.down_proj.weight.data[0, 0] = torch.inf
    with pytest.raises(trimtab.InputError, match="NaN or infinite"):
        trimtab.record(model, ragged)


def test_running_out_of_memory_shrinks_the_batch_and_goes_on(model, monkeypatch):
    pairs = trimtab.read_pairs("sentiment")[:80]
    vectors = trimtab.extract(trimtab.record(model, pairs))
    expected, texts = (
        trimtab.sweep(model, vectors, pairs),
        trimtab.generate(model, list("abcdefghijkl" * 4), vectors[1]),
    )
    block = Shadow.block

    def cramped(self, layer, hidden, *rest):
        if hidden.shape[0] * hidden.shape[1] > 60:
            raise torch.OutOfMemoryError
        return block(self, layer, hidden, *rest)

    monkeypatch.setattr(Shadow, "block", cramped)
    torch.testing.assert_close(trimtab.record(model, pairs).difference[1], vectors[1].values)
    assert model.batch_scale < 1
    model.batch_scale = 1
    assert trimtab.sweep(model, vectors, pairs).slope.tolist() == pytest.approx(
        expected.slope.tolist(), abs=1e-4
    )
    model.batch_scale = 1
    assert trimtab.generate(model, list("abcdefghijkl" * 4), vectors[1]).equals(texts)
