import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import read_rows
from agentrl_lab.data.functions import row_tools
from agentrl_lab.envs import EnvSettings
from agentrl_lab.errors import UserError
from agentrl_lab.rewards import Attempt, answer, calls
from agentrl_lab.tools import ToolCall
from agentrl_lab.train.reward_check import reference_reply
from tests.agent_recipes import play

PROPERTIES = {"port": {"type": "string"}, "days": {"type": "integer", "default": 1}}
TIDES = {"name": "tides", "parameters": {"type": "dict", "properties": PROPERTIES}}
ARGUMENTS = {"port": "Elin", "days": 2}


def task_of(**columns):
    return read_rows([{"query": "When?", "tools": [TIDES], **columns}], "prompts")[0]


def call(**arguments):
    return str(ToolCall("tides", arguments))


def paid(task, reply, **facts):
    attempt = Attempt(task, [{"role": "assistant", "content": reply}], **facts)
    scores = calls(attempt)
    assert answer(attempt) == scores["accuracy"] == (scores["reward"] == 1)
    return scores["reward"]


OPENAIS = {"type": "function", "function": {"name": "tides", "arguments": json.dumps(ARGUMENTS)}}


@pytest.mark.parametrize(
    "columns",
    [
        {"calls": [{"name": "tides", "arguments": ARGUMENTS}]},
        {"tool_calls": [OPENAIS]},
        {"answers": json.dumps([{"name": "tides", "arguments": ARGUMENTS}])},
        {"ground_truth": [{"tides": {"port": ["Elin", "Port Elin"], "days": [2]}}]},
        {
            "query": [
                {"role": "user", "content": "?"},
                {"role": "assistant", "tool_calls": [OPENAIS]},
            ]
        },
    ],
)
@pytest.mark.parametrize(
    ("reply", "reward"),
    [
        (call(days=2.0, port="Elin") + ".", 1),
        (call(port="Elin", days="2"), 0.625),
        (call(port="Elin"), 0.625),
        (call(port="Elin", days=2, moon=True), 0.75),
        (call(port="Orla", days=True), 0.25),
        (call(**ARGUMENTS) * 2, 0.5),
        (call(**ARGUMENTS) + "<tool_call>{", 0.5),
        (call(**ARGUMENTS).replace("tides", "winds"), 0),
        (f"<think>{call(**ARGUMENTS)}</think>At noon.", 0),
    ],
    ids=range(9),
)
def test_partial_credit(columns, reply, reward):
    assert paid(task_of(**columns), reply) == reward


@given(st.permutations(["a", "b", "c", "a"]))
def test_parallel_calls_have_no_order(ports):
    task = task_of(calls=[{"name": "tides", "arguments": {"port": port}} for port in "aabc"])
    assert paid(task, "".join(call(port=port) for port in ports)) == 1
    assert paid(task, "".join(call(port=port) for port in ports[1:])) == 0.75


def test_defaults_and_optional_arguments():
    task = task_of(calls=[{"name": "tides", "arguments": {"port": "Elin"}}])
    assert paid(task, call(port="Elin", days=1)) == 1 > paid(task, call(port="elin"))
    bfcl = task_of(answer=[{"tides": {"port": ["St. Elin"], "at": ["", {"hour": ["1.5"]}]}}])
    assert paid(bfcl, call(port="st elin")) == paid(bfcl, call(port="St. Elin", at={"hour": "1.5"}))
    assert (
        paid(bfcl, call(port="st elin")) == 1 > paid(bfcl, call(port="St Elin", at={"hour": "15"}))
    )


@pytest.mark.parametrize("nothing", [[], "[]", "", None])
def test_making_no_call_is_paid_when_no_tool_fits(nothing):
    task = task_of(calls=nothing)
    assert paid(task, "I cannot.") == 1
    wrong = [call(port="Elin"), "<tool_call>{", "", "<think>Hm"]
    assert not any(paid(task, reply) for reply in wrong) and not paid(task, "I", truncated=True)


@pytest.mark.parametrize("env", ["single_turn", "tools"])
def test_the_model_is_offered_the_rows_tools(env):
    task = task_of(calls=[{"name": "tides", "arguments": ARGUMENTS}])
    first, last = play(EnvSettings(env=env).build_envs()(task), call(**ARGUMENTS))
    schema = TIDES | {"parameters": {"type": "object", "properties": PROPERTIES}}
    assert first.tools == [{"type": "function", "function": schema}]
    assert not last.ask and last.scores["accuracy"] == 1


def test_a_rows_tool_runs_if_there_is_code_for_it():
    task = task_of(tools=[{"name": "calculator"}, TIDES], answer="6")
    product = str(ToolCall("calculator", {"expression": "2*3"}))
    _, results, last = play(EnvSettings(env="tools").build_envs()(task), product + call(), "6")
    assert [m["content"] for m in results.ask["assistant"]] == [
        "6",
        "Error: tides is not available.",
    ]
    assert last.scores["accuracy"] == 1


def test_other_layouts_of_tools():
    xlams = [{"name": "f", "parameters": {"type": {"type": "List[int], optional"}}}]
    (tool,) = row_tools(task_of(tools=json.dumps(xlams)))
    assert tool["function"]["parameters"]["properties"] == {"type": {"type": "array"}}
    assert row_tools(task_of(tools=["hammer", "saw"])) == []
    with pytest.raises(UserError, match="row 1: a tool needs a schema"):
        row_tools(task_of(tools='[{"name": "f"'))


@pytest.mark.parametrize(
    ("category", "count"),
    [("simple_python", 400), ("multiple", 200), ("parallel", 200), ("irrelevance", 240)],
)
def test_bfcls_own_answers_get_the_full_reward(public, category, count):
    tasks = read_rows(public(f"bfcl/BFCL_v4_{category}.json"), "prompts")
    assert [paid(task, reference_reply(task)) for task in tasks] == [1] * count
    assert all(paid(task, call(port="Elin")) == 0 for task in tasks)


def test_bfcl_without_its_answers_names_the_file(tmp_path):
    row = {"id": "simple_0", "question": [[{"role": "user", "content": "?"}]], "function": [TIDES]}
    (path := tmp_path / "a.json").write_text(json.dumps(row), encoding="utf-8")
    with pytest.raises(UserError, match="possible_answer"):
        read_rows(path, "prompts")
