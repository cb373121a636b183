"""Sources, column mappings and convert functions."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from agentrl_lab.data import Task, read_rows
from agentrl_lab.errors import UserError

ROOT = Path(__file__).resolve().parents[2]


def test_mapping_reaches_nested_values_and_reports_the_rest(read, notices):
    row = {"Text": "q", "question": "other", "meta": {"golds": ["a", "b"]}}
    rows = read([row], columns={"query": "text", "ground_truth": "meta.golds.1"})
    assert rows == [{"query": "q", "ground_truth": "b"}]
    assert notices[0].startswith("Columns not used") and notices[0].endswith(": question.")


def test_a_mapped_prompt_has_nothing_joined_to_it(read):
    assert read([{"Body": "b", "Question": "q"}], columns={"query": "Question"})[0]["query"] == "q"


def test_mapped_names_find_the_header(read):
    rows = read("A, title\nFrage;Wert\nq;1,5\n", name="a.csv", columns={"query": "Frage"})
    assert rows == [{"query": "q", "ground_truth": ""}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "sft"}, "The columns are: Text, TEXT. Name the right one with --column prompt="),
        ({"columns": {"query": "Txt"}}, "no column 'Txt'.*Did you mean 'Text'"),
        ({"columns": {"query": "text"}}, "'Text' and 'TEXT' could both be"),
        ({"columns": {"qery": "Text"}}, "Did you mean 'query'"),
        ({"kind": "prompt"}, "Did you mean 'prompts'"),
        ({"convert": lambda row: row["x"]}, "line 1: convert failed in .*KeyError: 'x'"),
        ({"convert": lambda row: "q"}, "line 1: convert must return a dict or None"),
        ({"convert": lambda row: None}, "no usable rows"),
    ],
)
def test_mistakes_in_the_options(read, options, message):
    with pytest.raises(UserError, match=message):
        read([{"Text": "q", "TEXT": "r"}], **options)


def test_convert_from_a_file_sees_numbers_and_can_skip(read, notices, tmp_path):
    script = tmp_path / "keep.py"
    script.write_text(
        "def convert(row):\n"
        "    return {'query': row['q'], 'answer': row['x']} if row['x'] > 1 else None\n",
        encoding="utf-8",
    )
    rows = read('{"q": "a", "x": 1.50}\n{"q": "b", "x": 0.5}', convert=str(script))
    assert rows == [{"query": "a", "ground_truth": "1.50"}]
    assert notices == ["1 row skipped by convert (rows.jsonl, line 2)."]


@pytest.fixture
def load_dataset(monkeypatch, tmp_path):
    """Stand in for the hub, in a working folder that holds data/train.jsonl."""
    load = Mock(return_value=[{"question": "q", "answer": "#### 4"}])
    monkeypatch.setitem(sys.modules, "datasets", SimpleNamespace(load_dataset=load))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "train.jsonl").touch()
    return load


@pytest.mark.parametrize(
    ("source", "repository", "subset", "split"),
    [
        ("owner/sums-v2.5", "owner/sums-v2.5", None, "train"),
        ("owner/sums:main@test[:10]", "owner/sums", "main", "test[:10]"),
        ("hf:data/sums.en@test", "data/sums.en", None, "test"),
    ],
)
def test_hub_names(load_dataset, source, repository, subset, split):
    assert read_rows(source, "prompts") == [Task("q", "4", f"{source}, row 1")]
    load_dataset.assert_called_once_with(repository, subset, split=split)


def test_a_hub_failure_gives_its_reason(load_dataset):
    load_dataset.side_effect = ValueError("Config name is missing.")
    with pytest.raises(UserError, match=r"owner/sums.*Config name is missing"):
        read_rows("owner/sums", "prompts")


@pytest.mark.parametrize("source", ["data/train", "dta/train.jsnl", "train", "./a/b", Path("a/b")])
def test_a_mistyped_path_never_reaches_the_hub(load_dataset, source):
    with pytest.raises(UserError, match="No such file"):
        read_rows(source, "prompts")
    load_dataset.assert_not_called()


@pytest.mark.parametrize(
    ("source", "hint"), [("data/trian.jsonl", "Did you mean 'train.jsonl'"), ("data", "a folder")]
)
def test_a_near_miss_gets_a_hint(load_dataset, source, hint):
    with pytest.raises(UserError, match=hint):
        read_rows(source, "prompts")


def test_importing_the_reader_is_light():
    heavy = "{'torch', 'transformers', 'datasets', 'pyarrow'}"
    code = f"import sys, agentrl_lab.data; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).strip() == b"set()"


def real_file(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"../shared/data/{name} is absent: public data sets are not in the repository")
    return path


def test_real_gsm8k():
    tasks = read_rows(real_file("gsm8k/test.jsonl"), "prompts")
    assert (tasks[0].ground_truth, tasks[0].source) == ("18", "test.jsonl, line 1")
    assert all(task.ground_truth.lstrip("-").replace(",", "").isdigit() for task in tasks)


def test_real_svamp_keeps_its_body():
    tasks = read_rows(real_file("svamp/svamp.json"), "prompts")
    assert "76 dollars" in tasks[0].query and tasks[0].query.endswith("each pack?")
    assert tasks[0].ground_truth == "51.0"
