"""Each well-known layout, read as each kind of data."""

import csv
import io
import json

import pytest

from agentrl_lab.errors import UserError

SYSTEM = {"role": "system", "content": "Be brief."}
ASK = {"role": "user", "content": "2+2?"}
RIGHT = {"role": "assistant", "content": "4"}
WRONG = {"role": "assistant", "content": "5"}
SHAREGPT = [{"from": "human", "value": "2+2?"}, {"from": "gpt", "value": "4"}]
TRANSCRIPT = "\n\nHuman: 2+2?\n\nAssistant: "


@pytest.mark.parametrize(
    "row",
    [
        {"question": "2+2?", "result": 4},
        {"question": "2+2?", "answer": "2+2=<<2+2=4>>4\n#### 4"},
        {"problem": "2+2?", "solution": "Add them.", "answer": "4"},
        {"prompt": "2+2?", "completion": "4"},
        {"input": "2+2?", "answer": ["4"]},
        {"prompt": [ASK], "reward_model": {"style": "rule", "ground_truth": "4"}},
        {"prompt": [ASK], "reward_model.ground_truth": "4"},
        {"conversations": SHAREGPT},
    ],
)
def test_prompts(read, row):
    assert read([row]) == [{"query": "2+2?", "ground_truth": "4"}]


def test_a_chat_prompt_keeps_its_history(read):
    rows = read([{"prompt": [SYSTEM, ASK, WRONG, ASK], "answer": "4"}])
    assert rows == [{"query": "2+2?", "ground_truth": "4", "history": [SYSTEM, ASK, WRONG]}]


def test_prompts_need_no_answers(read):
    assert read([{"prompt": "Hi"}]) == [{"query": "Hi", "ground_truth": ""}]


def test_context_goes_before_the_question_and_input_after(read):
    svamp = {"Body": "Dan has 3.", "Question": "How many?", "Answer": 3.0}
    assert read([svamp]) == [{"query": "Dan has 3.\n\nHow many?", "ground_truth": "3.0"}]
    alpaca = {"instruction": "Add.", "input": "2, 2", "output": "4"}
    assert read([alpaca]) == [{"query": "Add.\n\n2, 2", "ground_truth": "4"}]


def test_a_markdown_heading_is_not_a_final_answer(read):
    answer = "#### Method\nAdd them."
    assert read([{"question": "How?", "answer": answer}])[0]["ground_truth"] == answer


def test_a_structured_answer_is_kept_as_json(read, notices):
    assert read([{"question": "q", "answer": {"x": 4}}])[0]["ground_truth"] == '{"x": 4}'
    assert "1 row given JSON text as the answer" in notices[0]


def test_an_assistant_prefill_is_counted(read, notices):
    assert read([{"prompt": [ASK, WRONG], "answer": 4}]) == [{"query": "2+2?", "ground_truth": "4"}]
    assert "1 row read without the assistant message" in notices[0]


@pytest.mark.parametrize(
    "row",
    [
        {"messages": [ASK, RIGHT]},
        {"prompt": "2+2?", "messages": [ASK, RIGHT]},
        {"messages": [ASK], "response": "4"},
        {"messages": [{"role": "User", "content": [{"type": "text", "text": "2+2?"}]}, RIGHT]},
        {"conversations": SHAREGPT},
        {"instruction": "2+2?", "input": "", "output": "4"},
        {"prompt": "2+2?", "completion": "4"},
        {"prompt": [ASK], "completion": [RIGHT]},
        {"question": "2+2?", "answer": 4},
    ],
)
def test_sft(read, row):
    assert read([row], "sft") == [{"messages": [ASK, RIGHT]}]


def test_sft_keeps_the_working_the_system_prompt_and_earlier_turns(read):
    row = {"system": "Be brief.", "history": [["2+2?", "5"]], "query": "2+2?", "answer": "a #### 4"}
    reply = {"role": "assistant", "content": "a #### 4"}
    assert read([row], "sft") == [{"messages": [SYSTEM, ASK, WRONG, ASK, reply]}]


def test_sft_counts_empty_replies(read, notices):
    rows = [{"prompt": [ASK, WRONG, ASK], "completion": reply} for reply in ("4", " ")]
    assert read(rows, "sft") == [{"messages": [ASK, WRONG, ASK, RIGHT]}]
    assert notices == ["1 row skipped because the reply is empty (rows.jsonl, line 2)."]


@pytest.mark.parametrize("write", [json.dumps, repr])
def test_chats_inside_csv_cells(read, write):
    table = io.StringIO()
    cells = [write([SYSTEM, ASK]), write({"ground_truth": "4"})]
    csv.writer(table).writerows([["prompt", "reward_model"], cells])
    rows = read(table.getvalue(), name="a.csv")
    assert rows == [{"query": "2+2?", "ground_truth": "4", "history": [SYSTEM]}]


@pytest.mark.parametrize(
    "row",
    [
        {"prompt": "2+2?", "chosen": "4", "rejected": "5"},
        {"prompt": [ASK], "chosen": [RIGHT], "rejected": [WRONG]},
        {"chosen": [ASK, RIGHT], "rejected": [ASK, WRONG]},
        {"prompt": "2+2?", "chosen": [ASK, RIGHT], "rejected": [ASK, WRONG]},
        {"conversations": SHAREGPT[:1], "chosen": SHAREGPT[1], "rejected": WRONG},
        {"chosen": TRANSCRIPT + "4", "rejected": TRANSCRIPT + "5"},
        {"chosen": "2+2? 4", "rejected": "2+2? 5"},
    ],
)
def test_preferences(read, row):
    assert read([row], "preferences") == [{"prompt": [ASK], "chosen": "4", "rejected": "5"}]


def test_a_shared_prompt_does_not_split_a_word(read):
    (row,) = read([{"chosen": "Sky: blue", "rejected": "Sky: black"}], "preferences")
    assert (row["prompt"][0]["content"], row["chosen"]) == ("Sky:", "blue")


def test_pairs_that_compare_nothing_are_counted(read, notices):
    others = [[ASK, WRONG], [ASK, RIGHT], [SYSTEM, ASK, WRONG], []]
    rows = read([{"chosen": [ASK, RIGHT], "rejected": other} for other in others], "preferences")
    assert len(rows) == 1
    assert notices == [
        "1 row skipped because chosen and rejected are the same (rows.jsonl, line 2).",
        "1 row skipped because the two chats differ before their last message"
        " (rows.jsonl, line 3).",
        "1 row skipped because a reply is empty (rows.jsonl, line 4).",
    ]


GOOD = {
    "prompts": {"question": "q", "answer": "a"},
    "sft": {"messages": [ASK, RIGHT]},
    "preferences": {"prompt": "q", "chosen": "a", "rejected": "b"},
}


@pytest.mark.parametrize(
    ("kind", "row", "cause"),
    [
        ("prompts", {"question": "q", "solution": "not the answer"}, "the answer is missing"),
        ("prompts", {"question": "q", "answer": float("nan")}, "the answer is missing"),
        ("prompts", {"question": "q", "answer": "working ####"}, "the answer is missing"),
        ("prompts", {"question": " ", "answer": "a"}, "'question' is empty"),
        ("prompts", {"question": [SYSTEM], "answer": "a"}, "must end with a user message"),
        ("sft", {"text": "x"}, "'messages' is missing"),
        ("sft", {"messages": [{**ASK, "content": ""}, RIGHT]}, "the prompt is missing or empty"),
        ("sft", {"messages": [{**ASK, "role": "usr"}]}, "Did you mean 'user'"),
        ("sft", {"messages": [{"role": "user"}]}, "needs 'role' and 'content'"),
        (
            "sft",
            {"messages": [ASK, {**RIGHT, "tool_calls": [{"id": 1}]}]},
            "tool call needs a name",
        ),
        ("sft", {"messages": [{**ASK, "content": [{"type": "image"}]}]}, "only text"),
        ("sft", {"messages": "[{'role': 'user', 'content': str(1)}]"}, "not valid JSON"),
        ("preferences", {"prompt": "q", "chosen": "a"}, "'rejected' is missing"),
        ("preferences", {"chosen": "It is", "rejected": "It was"}, "the prompt is missing"),
        ("preferences", {"chosen": [ASK], "rejected": [ASK]}, "end with an assistant message"),
    ],
)
def test_a_malformed_row_is_named(read, kind, row, cause):
    with pytest.raises(UserError, match=f"rows.jsonl, line 2: .*{cause}"):
        read([GOOD[kind], row], kind)
