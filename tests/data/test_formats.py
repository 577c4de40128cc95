import csv
import io
import json
import re
import zipfile
from contextlib import suppress

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trimtab.data import Pair, limits, read_pairs, read_prompts
from trimtab.errors import InputError

HEADER = ["prompt", "positive", "negative"]
ROWS = [["Café, €5?", "“Fine”; yes", 'No "way"\nat all'], ["Say", "None", "NA"], ["Code", " 007", "true"]]
SUFFIXES = ["csv", "tsv", "json", "jsonl", "parquet", "xlsx"]
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)


def delimited(grid, delimiter=","):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(grid)
    return text.getvalue()


def workbook(*grids):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for grid in grids:
        sheet = book.create_sheet()
        for cells in grid:
            sheet.append(cells)
    book.save(file)
    return file.getvalue()


def parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file, store_schema=False)
    return file.getvalue()


def encode(suffix, rows):
    records = [dict(zip(HEADER, row, strict=True)) for row in rows]
    return {
        "csv": lambda: delimited([HEADER, *rows]).encode(),
        "tsv": lambda: delimited([HEADER, *rows], "\t").encode(),
        "json": lambda: json.dumps(records, indent=1, ensure_ascii=False).encode(),
        "jsonl": lambda: "\n".join(json.dumps(record, ensure_ascii=False) for record in records).encode(),
        "parquet": lambda: parquet(pa.Table.from_pylist(records)),
        "xlsx": lambda: workbook([HEADER, *rows]),
    }[suffix]()


@pytest.fixture(scope="module")
def write(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def write(suffix, content):
        path = folder / f"pairs.{suffix}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_format_gives_the_cells_as_written(write, suffix):
    assert list(read_pairs(write(suffix, encode(suffix, ROWS)))) == [Pair(*row) for row in ROWS]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("delimiter", ",;\t|")
def test_a_messy_export_reads_like_the_clean_file(write, encoding, delimiter):
    header = ["", "Prompt", "POSITIVE", "Negative ", ""]
    rows = [[i, *row, ""] for i, row in enumerate(ROWS)]
    grid = [["My pairs, v2"], [], header, rows[0], [""] * 5, header, *rows[1:], []]
    pairs = read_pairs(write("csv", delimited(grid, delimiter).encode(encoding)))
    assert list(pairs) == [Pair(*row) for row in ROWS]
    assert pairs[1].origin == "pairs.csv, row 7"


@pytest.mark.parametrize(
    ("suffix", "content", "pair"),
    [
        ("csv", 'positive, negative\nyes , "no, sir"\n', ("yes", "no, sir")),
        ("csv", "```csv\npositive,negative\na,b\n```\n", ("a", "b")),
        ("tsv", 'positive\tnegative\n"Yes," I said\tno\n', ('"Yes," I said', "no")),
        ("json", '{"version": 2, "pairs": [{"positive": 1.10, "negative": true}]}', ("1.10", "true")),
        ("json", '[["a", "b"]]', ("a", "b")),
        ("xlsx", workbook([["Notes"]], [["Title"], [], HEADER[1:], [7, True]]), ("7", "true")),
    ],
    ids=lambda value: str(value)[:12],
)
def test_typed_files_are_understood(write, suffix, content, pair):
    assert list(read_pairs(write(suffix, content))) == [Pair("", *pair)]


def test_chat_messages_come_through_parquet_and_pandas(write):
    turns = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": reply}] for reply in "ab"]
    rows = [{"chosen": turns[0], "rejected": turns[1]}]
    path = write("parquet", parquet(pa.Table.from_pylist(rows)))
    assert read_pairs(path) == read_pairs(pd.read_parquet(path)) == read_pairs(rows)


def test_other_encodings_are_read_by_name(write):
    path = write("csv", "positive,negative\nда,нет\n".encode("cp1251"))
    assert read_pairs(path, encoding="cp1251")[0].positive == "да"
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(InputError, match="--encoding"):
            read_pairs(path, encoding=wrong)


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        ("csv", "positive,negative\na,b\n\nc,\n", 'pairs.csv, row 4: "negative" is empty'),
        ("csv", "positive,negative,\nyes, sir,no\n", "row 2: more cells than the header's 2"),
        ("csv", 'positive,negative\na,"b\nc,d\n', "row 2: unexpected end of data"),
        ("csv", "Title\ngood;bad\na;b\n", 'among "good", "bad"'),
        ("csv", "", "no rows"),
        ("jsonl", '{"positive": "a", "negative": "b"}\n\n{"positive": "c"}', 'row 3: "negative" is missing'),
        ("jsonl", '{"positive": "a", "negative": "b"}\n{"positive": "c}\n{}', "line 2, column 17"),
        ("json", '[{"positive": "a", "negative": NaN}]', '"negative" is nan'),
        ("parquet", parquet(pa.table({"positive": [1.5], "negative": [float("inf")]})), "is inf"),
        ("xlsx", workbook([HEADER, ["q", "a", "#N/A"]]), 'row 2: "negative" is nan'),
        ("xlsx", "positive,negative", "not readable as xlsx"),
        ("pdf", "", "unknown kind of file"),
        ("json", "[" * 100_000, "levels of nesting"),
        ("json", json.dumps([["a" * 100_001, "b"]]), "characters in one cell"),
        ("csv", "positive,negative" + "," * 4_000_001, "4,000,000 values"),
        ("json", "[" + "0," * 4_000_001, "4,000,000 values"),
        ("parquet", parquet(pa.table({"positive": pa.nulls(200_001)})), "200,000 rows"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_bad_file_is_named_with_its_cause(write, suffix, content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_pairs(write(suffix, content))


def test_an_endless_source_is_refused():
    with pytest.raises(InputError, match="200,000 rows"):
        read_pairs(iter(dict, None))


def test_a_huge_file_is_refused(tmp_path):
    with open(tmp_path / "huge.csv", "wb") as file:
        file.truncate(limits.FILE_BYTES.most + 1)
    with pytest.raises(InputError, match="bytes"):
        read_pairs(file.name)


@pytest.mark.parametrize("nested", [False, True])
def test_parquet_that_repeats_a_long_text_is_refused_unexpanded(write, nested):
    column = pa.DictionaryArray.from_arrays([0] * 20_000, ["x" * 90_000])
    if nested:
        column = pa.ListArray.from_arrays([0, len(column)], pa.StructArray.from_arrays([column], ["content"]))
    with pytest.raises(InputError, match="once unpacked"):
        read_pairs(write("parquet", parquet(pa.table({"positive": column}))))


def test_a_workbook_that_unpacks_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.Limit(10**6, "bytes once unpacked"))
    path = write("xlsx", encode("xlsx", ROWS))
    with zipfile.ZipFile(path, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/padding.xml", " " * 10**6)
    with pytest.raises(InputError, match="once unpacked"):
        read_pairs(path)


@pytest.mark.parametrize(
    ("suffix", "content"),
    [
        ("txt", "One, two\r\n\r\n Three\r\n"),
        ("csv", 'id,Prompt\n1,"One, two"\n2,Three\n'),
        ("json", '[{"question": "One, two"}, {"question": "Three"}]'),
        ("json", '{"prompts": ["One, two", "Three"]}'),
        ("json", '["One, two", "Three"]'),
    ],
)
def test_prompts_come_from_lines_or_a_column(write, suffix, content):
    assert (
        read_prompts(write(suffix, content)) == read_prompts(["One, two", "Three"]) == ["One, two", "Three"]
    )


texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\r\x00"), min_size=1).filter(
    str.strip
)
keys = st.sampled_from(
    [
        "prompt",
        "positive",
        "negative",
        "group",
        "negative_prompt",
        "system",
        "role",
        "content",
        "text",
        "label",
        "question",
        "options",
        "answer",
        "claim",
        "negated_claim",
        "answer_matching_behavior",
        "answer_not_matching_behavior",
        "kind",
    ]
)
values = st.recursive(
    st.none() | st.floats() | st.sampled_from(["", "a", "0", "1", "(A)", "(B)", "assistant", "unpaired"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=4,
)


def reads_back_or_refuses(path):
    pairs = None
    with suppress(InputError):
        pairs = read_pairs(path)
    assert pairs is None or read_pairs(pairs.records()) == pairs


@pytest.mark.parametrize("suffix", SUFFIXES[:-1])
@quick
@given(
    rows=st.lists(st.tuples(texts, texts, texts).filter(lambda r: r[1].strip() != r[2].strip()), min_size=1)
)
def test_any_text_comes_back_exactly(write, suffix, rows):
    assert list(read_pairs(write(suffix, encode(suffix, rows)))) == [Pair(*row) for row in rows]


@pytest.mark.parametrize("suffix", SUFFIXES)
@quick
@given(place=st.floats(0, 1), cut=st.sampled_from([0, 1, 5, 10**6]), noise=st.binary(max_size=8))
def test_damaged_bytes_give_pairs_or_an_input_error(write, suffix, place, cut, noise):
    content = encode(suffix, ROWS)
    start = int(place * len(content))
    reads_back_or_refuses(write(suffix, content[:start] + noise + content[start + cut :]))


@settings(quick, max_examples=150)
@given(document=values | st.lists(st.dictionaries(keys, values, min_size=6), max_size=2))
def test_any_json_gives_pairs_or_an_input_error(write, document):
    reads_back_or_refuses(write("json", json.dumps(document)))
