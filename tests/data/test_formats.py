"""Files as people save them give the clean rows, or a message with the line and the cause."""

import gzip
import json

import pyarrow
import pyarrow.parquet
import pytest

from agentrl_lab.data import read_rows
from agentrl_lab.errors import UserError

ROWS = [
    {"query": "Bond, James?", "ground_truth": "007"},
    {"query": '一半是\n"多少"？', "ground_truth": "1/2"},
]
CSV = 'question,answer\n"Bond, James?",007\n"一半是\n""多少""？",1/2\n'
SEMICOLONS = 'question;answer\nBond, James?;007\n"一半是\n""多少""？";1/2\n'
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)

SAME_ROWS = {
    "clean.csv": CSV,
    "bom.csv": CSV.encode("utf-8-sig"),
    "utf16.csv": CSV.encode("utf-16"),
    "utf16-unmarked.csv": CSV.encode("utf-16-be"),
    "utf32.csv": CSV.encode("utf-32"),
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "semicolons.csv": SEMICOLONS,
    "excel-hint.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "header-case.csv": CSV.replace("question,answer", " Question , Ground Truth"),
    "chinese-header.csv": CSV.replace("question,answer", "问题,答案"),
    "title.csv": 'Sums, 5" cards\nExported,2024\n\n' + CSV,
    "twice-joined.csv": CSV.replace("007\n", "007\n\ufeffquestion,answer\n"),
    "fenced.csv": f"```csv\n{CSV}```\n",
    "ZIPPED.CSV.GZ": gzip.compress(CSV.encode()),
    "clean.jsonl": JSONL,
    "gaps.jsonl": JSONL.replace("}\n", "}\r\n\r\n").encode("utf-16"),
    "fenced.jsonl": f"```json\n{JSONL}```",
    "zipped.jsonl.gz": gzip.compress(JSONL.encode()),
    "lines.json": JSONL,
    "no-suffix": JSONL,
    "list.json": json.dumps(ROWS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "data": ROWS}),
}


@pytest.mark.parametrize("name", SAME_ROWS)
def test_every_way_of_saving_gives_the_same_rows(read, name):
    assert read(SAME_ROWS[name], name=name) == ROWS


def test_parquet_plain_and_gzipped(read, tmp_path):
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "made.parquet")
    content = (tmp_path / "made.parquet").read_bytes()
    assert read(content, name="a.parquet") == ROWS
    assert read(gzip.compress(content), name="a.parquet.gz") == ROWS


@pytest.mark.parametrize("typed", ["1.50", "1e3", "0", "51.0", "12345678901234567890123", "false"])
def test_json_answers_stay_as_typed(read, typed):
    assert read(f'{{"question": "q", "answer": {typed}}}')[0]["ground_truth"] == typed


def test_skipped_lines_are_counted(read, notices):
    assert read(f"Title\n{CSV}\n,\nquestion,answer\n", name="a.csv") == ROWS
    assert notices == [
        "1 row skipped above the header (a.csv, line 1).",
        "1 row skipped as a repeat of the header (a.csv, line 8).",
        "2 rows skipped as blank (first: a.csv, line 6).",
    ]


def test_a_clean_file_is_read_in_silence(read, notices):
    read(CSV, name="a.csv")
    assert notices == []


def test_a_long_cell_is_not_cut(read):
    assert len(read(f"prompt\n{'x' * 200_000}\n", name="a.csv")[0]["query"]) == 200_000


def test_tsv_without_quoting(read, notices):
    rows = read('question\tanswer\n"Hi" means?\thello\n', name="a.tsv")
    assert rows == [{"query": '"Hi" means?', "ground_truth": "hello"}]
    assert notices == ["1 row read with quotation marks as ordinary text (a.tsv, line 2)."]


@pytest.mark.parametrize("text", ["Report\nq;a\nx, y;1\nz;2\n", 'q\n"x, y"\nz; or not\n'])
def test_a_header_with_no_familiar_name_is_found_by_shape(read, text):
    rows = read(text, name="a.csv", convert=lambda row: {"query": row["q"]})
    assert (len(rows), rows[0]["query"]) == (2, "x, y")


@pytest.mark.parametrize(
    ("name", "text", "sources"),
    [
        ("a.csv", 'Title\nprompt\n"x\ny"\nz\n', ["line 3", "line 5"]),
        ("a.jsonl", '\n{"prompt": "x"}\n\n{"prompt": "y"}', ["line 2", "line 4"]),
        ("a.json", '[\n{"prompt":\n"x"},\n{"prompt": "y"}]', ["line 2, item 1", "line 4, item 2"]),
    ],
)
def test_sources_are_the_lines_an_editor_shows(tmp_path, name, text, sources):
    (tmp_path / name).write_text(text, encoding="utf-8")
    rows = read_rows(tmp_path / name, "prompts")
    assert [row.source for row in rows] == [f"{name}, {source}" for source in sources]


BROKEN = {
    "damaged.csv": (CSV.encode() + b"\x81\n", "line 5: the text is not UTF-8"),
    "comma.csv": ("question,answer\nBig?,1,000\n", "line 2: 3 cells, but the header names 2"),
    "quote.csv": ('question,answer\n"Open,1\nNext,2\n', "line 2: a quoted cell does not end"),
    "twins.csv": ("question,answer,answer\nq,1,2\n", "line 1: 2 columns are called 'answer'"),
    "footer.csv": (CSV + "Total: 2\n", "line 5: the answer is missing"),
    "header.csv": ("question,answer\n", "has no usable rows"),
    "empty.jsonl": ("", "has no usable rows"),
    "cut.jsonl": ('{"query": "a"}\n{"query": "b"\n{"query": "c"}', "line 2: the JSON .* not valid"),
    "cut.json": (json.dumps(ROWS)[:-1], "line 1: the JSON .* not valid"),
    "twice.jsonl": ('{"query": "a", "query": "b"}', "line 1: the key 'query' appears twice"),
    "scalar.jsonl": ('{"query": "a"}\n7\n', "line 2: a row must be an object"),
    "half.jsonl": ('{"query": "\\ud83d"}', "line 1: the text holds half of a character"),
    "cut.jsonl.gz": (gzip.compress(JSONL.encode())[:-9], "damaged gzip"),
    "text.parquet": (CSV, "not a readable parquet file"),
    "book.xlsx": (b"PK\x03\x04", "Save it as 'CSV UTF-8'"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_file_is_refused_with_its_cause(read, name):
    content, cause = BROKEN[name]
    with pytest.raises(UserError, match=f"{name}.*{cause}"):
        read(content, name=name)
