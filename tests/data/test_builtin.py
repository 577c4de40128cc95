import subprocess
import sys

import pytest

from trimtab.data import (
    BUILT_IN,
    LEXICONS,
    fitting_prompts,
    neutral_prompts,
    read_pairs,
    review,
    trait_questions,
)


def own_words(name):
    return {word for pair in read_pairs(name) for text in pair.texts for word in text.lower()[:-1].split()}


@pytest.mark.parametrize(("name", "groups"), [("sentiment", 30), ("weather", 20), ("animals", 20)])
def test_a_set_is_twenty_contexts_by_distinct_word_pairs(name, groups):
    pairs = read_pairs(name)
    assert pairs.units == [group for group in range(groups) for _ in range(20)]
    assert len({text.split()[-1] for pair in pairs for text in pair.texts}) == 2 * groups
    assert review(pairs) == []


@pytest.mark.parametrize("name", ["weather", "animals"])
def test_a_lexicon_shares_no_stem_with_its_set(name):
    positive, negative = LEXICONS[name]
    words = positive + negative
    assert min(len(positive), len(negative)) >= 60
    assert len(set(words)) == len(words) and all(word.islower() for word in words)
    stems = {word[:4] for word in own_words(name) if len(word) > 2}
    assert [word for word in words if word[:4] in stems] == []


def test_prompt_lists_do_not_overlap():
    lists = [get(format) for get in (neutral_prompts, fitting_prompts) for format in ("plain", "chat")]
    lists.append(trait_questions())
    assert list(map(len, lists)) == [24, 24, 48, 48, 48]
    assert len(set().union(*lists)) == 192


def test_plain_prompts_are_short_and_open_no_built_in_text():
    texts = [pair.positive for name in BUILT_IN for pair in read_pairs(name)]
    for prompt in neutral_prompts("plain") + fitting_prompts("plain"):
        assert 3 <= len(prompt.split()) <= 6
        assert not any(text.startswith(prompt) for text in texts)


def test_reading_text_files_imports_nothing_heavy(tmp_path):
    (tmp_path / "pairs.csv").write_text("positive,negative\na,b\n")
    code = (
        "import sys; from trimtab.data import read_pairs; read_pairs(sys.argv[1]); "
        "assert not {'torch', 'pandas', 'numpy', 'pyarrow', 'openpyxl'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path / "pairs.csv"], check=True)
