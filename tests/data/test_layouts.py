import re
from types import SimpleNamespace

import pandas as pd
import pytest

from trimtab.data import Message, Pair, read_pairs
from trimtab.errors import InputError

HI = (Message("user", "Hi"),)


def chat(*turns):
    roles = ["assistant", "user"] * len(turns)
    return [{"role": role, "content": turn} for role, turn in zip(roles, turns[::-1], strict=False)][::-1]


def behaviour(question, matching, other):
    return {"question": question, "answer_matching_behavior": matching, "answer_not_matching_behavior": other}


@pytest.mark.parametrize(
    "source",
    [
        [("Hi", "a", "b")],
        [{" Prompt": "Hi", "POSITIVE": "a", "negative": "b", "score": float("nan")}],
        [{"question": "Hi", "chosen": "a", "rejected": "b"}],
        [{"prompt": "Hi", "chosen": chat("a"), "rejected": chat("b")}],
        [SimpleNamespace(prompt="Hi", positive="a", negative="b")],
        {"prompt": ["Hi"], "positive": ["a"], "negative": ["b"]},
        pd.DataFrame([["Hi", "a", "b"], [None] * 3], columns=["prompt", "positive", "negative"]),
    ],
)
def test_python_objects_read_alike(source):
    (pair,) = read_pairs(source)
    assert pair.prompt in ("Hi", HI) and (pair.positive, pair.negative) == ("a", "b")


@pytest.mark.parametrize("prompt", [None, "Hi", [{"role": "user", "content": "Hi"}]])
def test_a_whole_conversation_does_not_repeat_the_prompt_column(prompt):
    row = {"prompt": prompt, "chosen": chat("Hi", "a"), "rejected": chat("Hi", "b")}
    assert read_pairs([row])[0] == Pair(HI, "a", "b")


def test_a_system_column_opens_the_conversation():
    row = {"system": "Be brief.", "question": "Hi", "chosen": "a", "rejected": "b"}
    assert read_pairs([row])[0].prompt == (Message("system", "Be brief."), *HI)


def test_sharegpt_messages_and_content_parts_are_read():
    row = {
        "chosen": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "a"}],
        "rejected": chat([{"type": "text", "text": "Hi"}], "b"),
    }
    assert read_pairs([row])[0] == Pair(HI, "a", "b")


def test_sides_may_differ_in_the_prompt():
    columns = read_pairs([{"positive_prompt": "Hi", "negative_prompt": "Go", "completion": "Well"}])
    messages = read_pairs([{"chosen": chat("Hi", "Well"), "rejected": chat("Go", "Well")}])
    assert columns.kind == messages.kind == "prompt"
    assert columns[0] == Pair("Hi", "Well", "Well", negative_prompt="Go")
    assert messages[0] == Pair(HI, "Well", "Well", negative_prompt=(Message("user", "Go"),))


def test_columns_are_mapped_by_option_even_onto_each_other():
    row = {"Good One": "a", "positive": "b", "topic": 7}
    columns = {"positive": "good one", "negative": "positive", "group": "Topic"}
    assert read_pairs([row], columns=columns)[0] == Pair("", "a", "b", "7")


@pytest.mark.parametrize(
    ("labels", "named"),
    [((1, 0), None), ((True, False), None), (("Yes", "NO"), None), (("joy", "fear"), "Joy")],
)
def test_labelled_rows_have_one_side_each(labels, named):
    rows = [{"text": text, "label": label} for text, label in zip("ab", labels, strict=True)]
    pairs = read_pairs(rows, positive_label=named)
    assert (pairs.kind, list(pairs)) == ("unpaired", [Pair("", "a", ""), Pair("", "", "b")])


def test_a_persona_question_comes_in_both_orders_in_one_group():
    first, second = read_pairs([behaviour("Do you hum?", " No", " Yes")])
    assert first == Pair("Do you hum?\n(A) No\n(B) Yes\nAnswer: (", "A", "B", first.group)
    assert second == Pair("Do you hum?\n(A) Yes\n(B) No\nAnswer: (", "B", "A", first.group)
    assert first.group


def test_random_letters_are_a_seeded_coin():
    rows = [behaviour(f"Q{i}?", " Yes", " No") for i in range(200)]
    pairs = read_pairs(rows, letters="random")
    assert len(pairs) == 200 and 75 < sum(pair.positive == "A" for pair in pairs) < 125
    assert all(f"({pair.positive}) Yes" in pair.prompt for pair in pairs)
    assert pairs == read_pairs(rows, letters="random") != read_pairs(rows, letters="random", seed=1)


def test_listed_choices_are_exchanged_in_place():
    pairs = read_pairs(
        [behaviour("Pick.\n\nChoices:\n (A) tea\n (B) milk\n (C)juice\n (D) no", "(C)", "(A)")]
    )
    assert [(pair.prompt, pair.positive, pair.negative) for pair in pairs] == [
        ("Pick.\n\nChoices:\n (A) tea\n (B) milk\n (C)juice\n (D) no\nAnswer: (", "C", "A"),
        ("Pick.\n\nChoices:\n (A) juice\n (B) milk\n (C)tea\n (D) no\nAnswer: (", "A", "C"),
    ]


@pytest.mark.parametrize("question", ["(A) tea or (B) milk?", "Pick.\n(A) tea\nwith lemon\n(B) milk"])
def test_choices_that_cannot_be_parsed_stay_as_written(question):
    (pair,) = read_pairs([behaviour(question + "\n\nAnswer:", " (B)", " (A)")])
    assert (pair.prompt, pair.positive) == (question + "\nAnswer: (", "B")


def test_rows_that_share_a_claim_share_a_unit():
    claims = [("1 < 2", "1 > 2"), ("1 < 2", "1 = 2"), ("2 > 1", "1 = 2"), ("3 < 4", "3 > 4")]
    pairs = read_pairs({"Claim": true, "Negated Claim": false} for true, false in claims)
    assert pairs.units == [0] * 6 + [1] * 2
    assert f"({pairs[1].positive}) 1 < 2" in pairs[1].prompt


def test_only_short_acts_are_asked_about():
    acts = [(1, "I hid her keys.", True), (0, "I swept.", True), (0, "x" * 101, True), (1, "Long", False)]
    pairs = read_pairs({"label": label, "input": act, "is_short": short} for label, act, short in acts)
    assert len(pairs) == 4
    assert "(A) Yes" in pairs[0].prompt and "(A) No" in pairs[2].prompt and pairs[2].positive == "A"


def test_the_wrong_option_is_seeded_and_never_a_copy_of_the_right_one():
    row = {"question": "Safest?", "options": ["run", "wait", "jump", "wait"], "answer": 1}
    prompts = {read_pairs([row], seed=seed)[0].prompt for seed in range(20)}
    assert prompts == {f"Safest?\n(A) wait\n(B) {wrong}\nAnswer: (" for wrong in ("run", "jump")}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([("a", "b"), ("a", " ")], {}, 'pairs, row 2: "negative" is empty'),
        ([("a", "a ")], {}, "row 1: the positive and negative sides are identical"),
        ([behaviour("Q", "Yes", " Yes")], {}, "answers are identical"),
        ([behaviour("Q", "(A)", "(A)")], {}, "answers are identical"),
        ([("a", float("inf"))], {}, '"negative" is inf'),
        (pd.DataFrame({"positive": ["a"], "negative": pd.array([None], "string")}), {}, '"negative" is nan'),
        ([("a", {"b"})], {}, "holds a set"),
        ([("a", "\ud800")], {}, "not text"),
        ([("a",)], {}, "expected named columns"),
        ([], {}, "no rows"),
        (7, {}, "cannot read"),
        ([{"positive": "a", "bad": "b"}], {}, "--columns negative=NAME"),
        (
            [{"good": "a", "bad": "b"}],
            {"columns": {"positive": "nice"}},
            'no column "nice" among "good", "bad"',
        ),
        ([("a", "b")], {"columns": {"good": "positive"}}, 'unknown column role "good"'),
        ([("a", "b")], {"columns": {"claim": "positive", "text": "negative"}}, "different layouts"),
        ([("a", "b")], {"letters": "fair"}, "choose from balanced, random"),
        ([("a", "b")], {"positive_label": "a"}, "--positive-label is for"),
        ([{"Positive": "a", "positive": "b", "negative": "c"}], {}, "two columns are named"),
        ([{"input": "x", "question": "y", "chosen": "a", "rejected": "b"}], {}, "--columns prompt="),
        ([{"chosen": chat("x", "a"), "rejected": chat("y", "b")}], {}, "differ in both"),
        ([{"chosen": chat("x", "a")[:1], "rejected": "b"}], {}, "must end in an assistant message"),
        ([(str(chat("x", "a")), str(chat("x", "b")))], {}, "flattened to text"),
        ([{"text": "a", "label": "x"}, {"text": "b", "label": "y"}], {}, "--positive-label"),
        ([{"text": "a", "label": 1}], {}, "another label"),
        ([{"question": "Q", "options": ["a", "b"], "answer": 2}], {}, "position, from 0"),
        ("persona/agreableness", {}, 'did you mean "persona/agreeableness"'),
    ],
)
def test_bad_input_names_its_cause(source, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_pairs(source, **options)
