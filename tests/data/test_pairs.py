import random

import pytest

from trimtab.data import Message, Pair, Pairs, read_pairs, review
from trimtab.errors import InputError


def numbered(n):
    return read_pairs([(f"q{i}", f"good {i}.", f"poor {i}.") for i in range(n)])


def questions(n):
    return read_pairs(
        {"question": f"Q{i}?", "answer_matching_behavior": " Yes", "answer_not_matching_behavior": " No"}
        for i in range(n)
    )


def labelled(positive, negative):
    return read_pairs({"text": f"t{i}", "label": i < positive} for i in range(positive + negative))


def test_indexing_gives_a_pair_and_slicing_gives_pairs():
    pairs = read_pairs("sentiment")
    assert pairs[0] == Pair("", "The concert was superb.", "The concert was dreadful.", "superb/dreadful")
    assert (pairs[:200].name, len(pairs[:200]), len(set(pairs[:200].units))) == ("sentiment", 200, 10)


def test_groups_and_duplicates_merge_transitively():
    rows = (
        Pair("", "Nice day", "Bad day", "a"),
        Pair("", "x", "y"),
        Pair("", "up", "down", "b"),
        Pair("", "bad  DAY", "nice day ", "b"),
        Pair("", "in", "out", "a"),
        Pair("Nice", "day", "night"),
        Pair("Nice", "hat", "coat"),
        Pair("", "Nice day", "Nice night"),
    )
    assert Pairs(rows).units == [0, 1, 0, 0, 0, 2, 3, 2]


def test_split_deals_whole_units_in_the_shares_asked():
    parts = read_pairs("sentiment").split(0.5, 0.25, 0.25, seed=3)
    groups = [{pair.group for pair in part} for part in parts]
    assert [len(part) for part in parts] == [300, 160, 140]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 30


@pytest.mark.parametrize("pairs", [numbered(40), questions(20), labelled(15, 25)])
def test_split_and_limit_follow_the_seed_and_not_the_row_order(pairs):
    shuffled = Pairs(tuple(random.Random(0).sample(pairs.rows, len(pairs))))
    assert set(pairs.split()[0]) == set(shuffled.split()[0]) != set(pairs.split(seed=1)[0])
    assert set(pairs.limit(10)) == set(shuffled.limit(10)) != set(pairs.limit(10, seed=1))


def test_swapping_labels_keeps_the_split():
    pairs = numbered(20)
    assert pairs.swapped().split()[0] == pairs.split()[0].swapped()


def test_unpaired_rows_are_split_side_by_side():
    for seed in range(5):
        parts = labelled(4, 40).split(0.5, 0.25, 0.25, seed=seed)
        assert [sum(bool(pair.positive) for pair in part) for part in parts] == [2, 1, 1]


def test_three_units_fill_three_parts():
    assert [len(part) for part in numbered(3).split(0.5, 0.25, 0.25)] == [1, 1, 1]


@pytest.mark.parametrize("pairs", [numbered(1), questions(1), labelled(1, 9)])
def test_a_split_that_would_leave_a_part_empty_is_refused(pairs):
    with pytest.raises(InputError, match="too few to split"):
        pairs.split()


@pytest.mark.parametrize("shares", [(0.8,), (1.5, -0.5), (float("nan"), 0.5)])
def test_shares_must_add_up(shares):
    with pytest.raises(InputError, match="add up to 1"):
        numbered(9).split(*shares)


def test_limit_spreads_over_groups_and_contexts():
    limited = read_pairs("sentiment").limit(64)
    assert (len(limited), len(set(limited.units))) == (64, 30)
    assert len({pair.positive.rpartition(" ")[0] for pair in limited}) > 12


def test_limit_keeps_both_letter_orders_even_within_one_big_group():
    pairs = read_pairs([{**row, "group": "all"} for row in questions(20).records()])
    limited = pairs.limit(7)
    assert [pair.positive for pair in limited] == ["A", "B"] * 3
    assert len({pair.prompt.split("\n")[0] for pair in limited}) == 3


@pytest.mark.parametrize(("pairs", "n"), [(numbered(5), 0), (questions(5), 1), (labelled(3, 3), 1)])
def test_a_limit_that_leaves_no_contrast_is_refused(pairs, n):
    with pytest.raises(InputError, match="raise it"):
        pairs.limit(n)


@pytest.mark.parametrize(
    "pairs",
    [
        numbered(1),
        questions(3),
        labelled(2, 3),
        Pairs((Pair((Message("system", "Be brief."), Message("user", "Hi\u2028")), " é", "😀", "g"),)),
        Pairs((Pair("Be kind.", "Hello", "Hello", negative_prompt=""),)),
    ],
)
def test_every_kind_survives_saving_and_swapping_twice(pairs, tmp_path):
    pairs.save(tmp_path / "saved.jsonl")
    saved = read_pairs(tmp_path / "saved.jsonl")
    assert (
        saved == read_pairs(pairs.records()) == read_pairs(list(pairs)) == pairs.swapped().swapped() == pairs
    )
    assert saved.digest() == pairs.digest() != pairs.swapped().digest()


def test_kinds_do_not_mix():
    with pytest.raises(InputError, match="row 2: this pair has one side only"):
        read_pairs([Pair("", "a", "b"), Pair("", "a", "")])


@pytest.mark.parametrize(
    ("pairs", "note"),
    [
        (read_pairs([("a", "b"), ("A", "b ")]), "1 pair is a duplicate (pairs, row 2 repeats pairs, row 1)"),
        (read_pairs([("a", "b"), ("b", "a")]), "they cancel out"),
        (read_pairs([(f"{i}.", f"Sorry, but {i}.") for i in range(5)]), "negative side is longer"),
        (read_pairs([(f"good {i}!", f"poor {i}.") for i in range(5)]), '"!" ends 100% of positive'),
        (read_pairs([("q", "a", "b"), ("", "c", "d")]), "prompt is empty in 1 of 2"),
        (labelled(1, 9), "1 positive and 9 negative"),
    ],
)
def test_review_points_out(pairs, note):
    (only,) = review(pairs)
    assert note in only


def test_review_has_nothing_to_say_on_clean_pairs():
    assert review(numbered(9)) == review(questions(9)) == review(Pairs(())) == []
