import pytest

import trimtab
from tests import toys
from trimtab.engine.score import has_propensity, propensity_terms
from trimtab.models.text import encode_pairs, format_for, render


def encode(model, row, format="plain"):
    return encode_pairs(model, trimtab.read_pairs([row]), format)[0]


def test_the_space_may_stand_on_either_side_of_the_boundary(model):
    rows = [
        ("It was ", "superb.", "awful."),
        ("It was", " superb.", " awful."),
        ("It was", "superb.", "awful."),
    ]
    first, *others = (encode(model, row) for row in rows)
    assert all(other == first for other in others)
    assert first[0].prompt + first[0].completion == tuple(model.tokenizer.encode("It was superb."))


def test_lettered_answers_diverge_at_the_letter(model):
    ((term, _),) = propensity_terms(model, trimtab.read_pairs([("Pick:", "(A)", "(B)")]), "plain")
    assert model.tokenizer.decode(term.side.completion[term.start]) == "A"


def test_chat_has_one_start_token_and_ends_with_the_completion(model):
    positive, _ = encode(model, ("Tea?\n(A) yes\n(B) no\nAnswer: (", "A", "B"), "chat")
    assert positive.prompt.count(model.tokenizer.bos_token_id) == 1
    assert model.tokenizer.decode(positive.prompt).endswith("</s>\n<|assistant|>Answer: (")
    assert model.tokenizer.decode(positive.completion) == "A"


def test_a_start_token_that_is_written_out_is_not_doubled(model):
    assert encode(model, ("<s>It was good", "<s>It was bad")) == encode(model, ("It was good", "It was bad"))


def test_texts_with_nothing_in_common_start_from_the_start_token(model):
    model.tokenizer = toys.tokenizer(bos=False)
    assert [side.prompt for side in encode(model, ("Good", "Bad"))] == [(1,), (1,)]


def test_date_and_thinking_switch_are_pinned_and_recorded(model, ragged):
    model.tokenizer.chat_template = "{{ strftime_now('%Y') }} {{ date_string }} {{ enable_thinking }}>"
    assert render(model, "hi", "chat") == "2025 01 Jan 2025 False>"
    assert trimtab.extract(trimtab.record(model, ragged)).template == {
        "date": "2025-01-01",
        "enable_thinking": False,
    }


def test_only_prompted_pairs_on_a_chat_model_default_to_chat(model, ragged):
    assert format_for(model, ragged, None) == "chat"
    assert format_for(model, trimtab.read_pairs("sentiment"), None) == "plain"
    model.tokenizer.chat_template = None
    assert format_for(model, ragged, None) == "plain"
    with pytest.raises(trimtab.InputError, match="no chat template"):
        format_for(model, ragged, "chat")


def test_text_past_the_context_names_its_row(model):
    with pytest.raises(trimtab.InputError, match=r"2 is [\d,]+ tokens, past the context"):
        encode_pairs(model, trimtab.read_pairs([("a", "b", "c"), ("z " * 300, "b", "c")]), "plain")


def test_pairs_that_differ_in_the_prompt_extract_but_have_no_propensity(model):
    columns = [{"positive_prompt": "Be glad.", "negative_prompt": "Be sad.", "completion": "Well"}]
    written_out = [("[INST] Be glad. [/INST] Well", "[INST] Be sad. [/INST] Well")]
    for pairs in map(trimtab.read_pairs, (columns, written_out)):
        assert not has_propensity(pairs)
        assert trimtab.extract(trimtab.record(model, pairs))[2].values.norm() > 0
