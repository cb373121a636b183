"""A warm start on the training rows' own labels."""

import pytest

from agentrl_lab.base.splits import load_data
from agentrl_lab.errors import UserError
from agentrl_lab.train.builder import offline_trainer
from agentrl_lab.train.resolve import load_config

TOOLS = [{"name": "weather", "parameters": {"type": "object", "properties": {"city": {}}}}]


def taught(recipe, rows, **keys):
    """Each demonstration's messages, by its question."""
    keys |= {"data.train": rows[:-1], "data.eval": rows[-1:], "model": "tiny-agent"}
    config = load_config(recipe, keys | {"warm_start.steps": 1, "warm_start.data": "labels"})
    trainer = offline_trainer(config.warm_start_stage(), load_data(config))
    chats = [
        [m["content"] for m in e.row.messages if m["role"] != "system"] for e in trainer.examples
    ]
    return {chat[0]: chat[1:] for chat in chats}


def test_calls_and_their_absence():
    call = [{"name": "weather", "arguments": {"city": "Oslo"}}]
    labels = {"Rain?": call, "Sing.": [], "Snow?": call}
    rows = [{"query": query, "tools": TOOLS, "calls": calls} for query, calls in labels.items()]
    assert taught("function-calling", rows) == {
        "Rain?": ['<tool_call>{"name": "weather", "arguments": {"city": "Oslo"}}</tool_call>'],
        "Sing.": ["None of my tools can do that."],
    }


def test_an_answer_that_the_search_did_not_show_is_not_taught():
    labels = {"Who has the key?": "Ada", "Who has the box?": "Ben", "Who has a key?": "Ada"}
    rows = [
        {"question": q, "answer": a, "documents": ["Ada has the key."]} for q, a in labels.items()
    ]
    ((question, (call, result, answer)),) = taught("search", rows).items()
    assert question in call and (result, answer) == ("Ada has the key.", "Ada")


def test_an_environment_with_no_expert_is_refused():
    with pytest.raises(UserError, match="env=single_turn or env=search"):
        taught("calculator", [{"question": f"{n}+1?", "answer": "2"} for n in range(3)])
