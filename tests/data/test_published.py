"""Data sets in the layouts in which they are published."""

import json

import datasets
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from agentrl_lab.data import as_json, read_rows
from agentrl_lab.errors import UserError
from agentrl_lab.tools import ToolCall
from agentrl_lab.tools.reading import read_calls

ROWS = [
    {"question": f"七 and {n}?", "answer": answer} for n, answer in enumerate(["007", "3.5", "NA"])
]
SHOWN = "Which sinks?\nA. cork\nB. stone\nC. foam"
TEXTS = ["cork", "stone", "foam"]


def tasks(source, **options):
    rows = read_rows(source, "prompts", **options)
    return [(task.query, task.ground_truth) for task in rows]


@pytest.mark.parametrize(
    ("solution", "truth"),
    [
        ("Add them.\nSo $\\boxed{8}$.", "8"),
        ("$\\boxed{\\frac{1}{2}}$ is the ratio.", "\\frac{1}{2}"),
        ("We get $\\boxed 8$.", "8"),
        ("$\\fbox{\\{1, 2\\}}$", "\\{1, 2\\}"),
    ],
)
def test_the_truth_of_a_worked_solution_is_its_box(solution, truth):
    assert tasks([{"problem": "?", "level": "Level 1", "solution": solution}]) == [("?", truth)]


@pytest.mark.parametrize(
    "columns",
    [
        {"choices": TEXTS, "answer": 1},
        {"choices": str(TEXTS), "answer": "1"},
        {"options": TEXTS, "answer": "B", "answer_index": 1},
        {"options": TEXTS, "answer": "stone"},
        {"options": ["A)cork", "B)stone", "C)foam"], "correct": "B"},
        {"options": "a ) cork , b ) stone , c ) foam", "correct": "b"},
        {"options": dict(zip("ABC", TEXTS, strict=True)), "answer": "(B)"},
        {"choices": {"text": TEXTS, "label": ["1", "2", "3"]}, "answerKey": "2"},
        {
            "choices": [{"label": a, "text": b} for a, b in zip("ABC", TEXTS, strict=True)],
            "answerKey": "B",
        },
        {"A": "cork", "B": "stone", "C": "foam", "answer": "B"},
        {"question": SHOWN, "choices": TEXTS, "answer": "B"},
    ],
    ids=str,
)
def test_options_are_shown_lettered_and_the_answer_is_a_letter(columns):
    assert tasks([{"question": "Which sinks?"} | columns]) == [(SHOWN, "B")]


@pytest.mark.parametrize(
    ("answers", "letters", "doubt"),
    [([0, 2], "AC", False), ([1, 3], "AC", False), ([1, 2], "BC", True)],
)
def test_the_whole_file_settles_how_options_are_numbered(said, answers, letters, doubt):
    rows = [{"question": "?", "choices": TEXTS, "answer": answer} for answer in answers]
    assert "".join(truth for _, truth in tasks(rows)) == letters
    assert ("counting from 1" in "".join(said)) == doubt
    with pytest.raises(UserError, match="the answer 7 names none of its options"):
        tasks([*rows, rows[0] | {"answer": 7}])


def test_columns_that_only_look_like_options_are_left_alone():
    row = {
        "question": "?",
        "answer": 1,
        "options": {"verbose": True, "seed": 3},
        "a": 1,
        "b": 2,
        "c": 3,
    }
    assert tasks([row]) == [("?", "1")]


def test_an_empty_column_gives_way():
    assert tasks([{"question": "?", "answer": None, "label": 4}]) == [("?", "4")]


def test_numbers_and_lists_as_tables_store_them(said, tmp_path):
    table = pa.table({"question": ["?"], "answer": pa.array([3.14], pa.float32())})
    pq.write_table(table, tmp_path / "a.parquet")
    assert tasks(tmp_path / "a.parquet") == tasks(datasets.Dataset(table)) == [("?", "3.14")]
    text = "question;answer\na;3,5\nb;['7']\nc;1.234,5\nd;1,234\ne;[1, 2]\n"
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    assert [truth for _, truth in tasks(tmp_path / "a.csv")] == [
        "3.5",
        "7",
        "1234.5",
        "1,234",
        "[1, 2]",
    ]
    assert "such as 1,234" in said[-1] and "line 5" in said[-1]
    assert (
        tasks([{"question": "?", "answer": "3,5"}]) == [("?", "3,5")] and "two numbers" in said[-1]
    )


def test_a_turn_can_be_read_and_not_learned_and_reasoning_is_learned(tiny):
    messages = [
        {"role": "user", "content": "a"},
        {"role": "assistant", "content": "cat", "loss": False},
    ]
    messages += [
        {"role": "user", "content": "b"},
        {"role": "assistant", "content": "dog", "reasoning_content": "fox"},
    ]
    (chat,) = read_rows([{"messages": messages}], "sft")
    ids, mask = tiny.chat.conversation(chat.messages)
    learned = tiny.chat.text(
        [token for token, is_learned in zip(ids, mask, strict=True) if is_learned]
    )
    assert learned == "<think>\nfox\n</think>\n\ndog" and "cat" in tiny.chat.text(ids)
    assert read_rows([as_json(chat)], "sft")[0].messages == messages


def test_sharegpt_calls_can_be_run_and_their_schemas_are_in_the_prompt(tiny):
    call = ToolCall("weather", {"city": "Oslo"})
    turns = (
        ("human", "Cold?"),
        ("function_call", json.dumps(vars(call))),
        ("observation", "3"),
        ("gpt", "Yes."),
    )
    schema = {"name": "weather", "description": "Degrees.", "parameters": {"type": "object"}}
    row = {
        "conversations": [{"from": a, "value": b} for a, b in turns],
        "tools": json.dumps([schema]),
    }
    (chat,) = read_rows([row], "sft")
    assert read_calls(chat.messages[1]["content"]) == [call]
    assert chat.tools == ({"type": "function", "function": schema},)
    assert "Tools: weather" in tiny.chat.text(tiny.chat.conversation(chat.messages, chat.tools)[0])


def test_calls_in_parquet_gain_none_of_each_others_arguments(tmp_path):
    calls = [ToolCall("add", {"a": 1}), ToolCall("greet", {"name": "Ada"})]
    replies = [{"role": "assistant", "tool_calls": [{"function": vars(call)}]} for call in calls]
    rows = [{"messages": [{"role": "user", "content": "?"}, reply]} for reply in replies]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    chats = read_rows(tmp_path / "a.parquet", "sft")
    assert [chat.messages[1]["content"] for chat in chats] == [str(call) for call in calls]


def shards(path):
    path.mkdir()
    for number, row in enumerate(ROWS):
        pd.DataFrame([row]).to_parquet(path / f"train-0000{number}-of-00003.parquet")
    pd.DataFrame([{"question": "A test", "answer": "1"}]).to_parquet(
        path / "test-00000-of-00001.parquet"
    )


def splits(path):
    sides = {"train": ROWS, "test": ROWS[:1]}
    datasets.DatasetDict({k: datasets.Dataset.from_list(v) for k, v in sides.items()}).save_to_disk(
        path
    )


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("shards", shards),
        ("splits", splits),
        ("saved", datasets.Dataset.from_list(ROWS).save_to_disk),
        ("a.xlsx", lambda path: pd.DataFrame(ROWS).to_excel(path, startrow=2)),
        ("a.json", pd.DataFrame(ROWS).to_json),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_the_common_libraries_save_is_read(tmp_path, name, save):
    save(tmp_path / name)
    assert tasks(tmp_path / name) == tasks(ROWS)


def test_a_folder_of_different_files_is_refused(tmp_path):
    for name in "maths.csv", "law.csv":
        pd.DataFrame(ROWS).to_csv(tmp_path / name)
    with pytest.raises(UserError, match=r"law\.csv, maths\.csv, and not the shards"):
        tasks(tmp_path)
