import asyncio
import json
import shutil
import threading
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.errors import UserError
from agentrl_lab.tools import ToolCall, calculator, tool
from agentrl_lab.tools.calls import parse_tool_calls
from agentrl_lab.tools.demonstrations import as_calculator_use
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.utils.event_loop import wait_for_all

PIECES = ["<tool_call>", "</tool_call>", "{", "}", '"', "\\", '"name"', ":", "[" * 2000, "é", "\n"]
TEXT = st.lists(st.sampled_from(PIECES)).map("".join)


def observe(tools, *calls, **limits):
    return wait_for_all([Toolbox(tools, ToolSettings(**limits)).run(calls)])[0]


@tool
def weather(city: str, days: int = 1, schema: Literal["C", "F"] = "C") -> dict:
    """Forecast the
    weather.

    Args:
        city: its name,
            in English.
        days (int): how far ahead.

    Returns:
        Nothing that a model needs to be told.
    """
    return {"city": city, "days": days, "unit": schema}


def test_the_schema_comes_from_the_signature_and_the_docstring():
    assert weather.schema["function"] == {
        "name": "weather",
        "description": "Forecast the weather.",
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "its name, in English."},
                "days": {"type": "integer", "default": 1, "description": "how far ahead."},
                "schema": {"type": "string", "enum": ["C", "F"], "default": "C"},
            },
            "required": ["city"],
        },
    }
    assert weather("Oslo")["days"] == 1


def test_a_function_that_cannot_be_described_is_refused():
    def silent(x: int): ...

    def untyped(x):
        """Do."""

    def starred(*x: int):
        """Do."""

    def opaque(x: threading.Event):
        """Do."""

    for function in (silent, untyped, starred, opaque):
        with pytest.raises(UserError, match=function.__name__):
            tool(function)


@given(st.lists(st.builds(ToolCall, TEXT, st.dictionaries(TEXT, TEXT | st.integers())), max_size=3))
def test_written_calls_read_back(calls):
    assert parse_tool_calls("Let me see. " + "\n".join(map(str, calls))) == calls


@given(TEXT)
def test_every_opening_gives_one_item(reply):
    assert len(parse_tool_calls(reply)) == reply.count("<tool_call>")


def test_every_failure_becomes_an_observation():
    release = threading.Event()

    @tool
    def trouble(kind: str) -> str:
        """Misbehave."""
        if kind == "hang":
            release.wait()
        if kind == "exit":
            raise SystemExit(1)
        return {"long": "x" * 500, "half": "\ud800"}[kind]

    calls = {
        "malformed": None,
        "unknown": ToolCall("nothing", {}),
        "arguments": ToolCall("weather", {"days": "soon", "town": "Oslo"}),
        "failed": ToolCall("trouble", {"kind": "other"}),
        "timeout": ToolCall("trouble", {"kind": "hang"}),
        "oversized": ToolCall("trouble", {"kind": "long"}),
        None: ToolCall("trouble", {"kind": "half"}),
        "too_many": ToolCall("weather", {"city": "Oslo"}),
    }
    seen = observe([weather, trouble], *calls.values(), timeout=1, max_chars=200, max_calls=7)
    release.set()
    assert [each.failure for each in seen] == list(calls)
    assert "weather, trouble" in seen[1].text and "KeyError" in seen[3].text
    assert all(name in seen[2].text for name in ("city", "days", "town"))
    assert "first 200 of 500" in seen[5].text and seen[6].text == "?"
    assert observe([trouble], ToolCall("trouble", {"kind": "exit"}))[0].failure == "failed"
    assert observe([calculator], ToolCall("calculator", {"expression": "1/0"}))[0].failure


def test_arguments_are_converted_and_results_are_json():
    (seen,) = observe([weather], ToolCall("weather", {"city": 7, "days": "2", "schema": "F"}))
    assert json.loads(seen.text) == {"city": "7", "days": 2, "unit": "F"}


@pytest.mark.parametrize("is_async", [False, True])
def test_calls_of_different_episodes_overlap_up_to_the_limit(is_async):
    running, most = set(), []
    threads, tasks = threading.Barrier(3, timeout=20), asyncio.Barrier(3)

    def blocking(n: int) -> int:
        """Return only once three calls are in progress."""
        running.add(n), most.append(len(running)), threads.wait(), running.remove(n)
        return n

    async def awaiting(n: int) -> int:
        """Return only once three calls are in progress."""
        running.add(n), most.append(len(running)), await tasks.wait(), running.remove(n)
        return n

    made = tool(awaiting if is_async else blocking)
    box = Toolbox([made], ToolSettings(concurrency=3, timeout=30))
    seen = wait_for_all(box.run([ToolCall(made.name, {"n": n})]) for n in range(9))
    assert [each.text for (each,) in seen] == list("012345678")
    assert max(most) == 3


def test_waiting_works_inside_a_running_loop_as_in_a_notebook():
    async def cell():
        return observe([calculator], ToolCall("calculator", {"expression": "2^5"}))

    assert asyncio.run(cell())[0].text == "32"


@pytest.mark.parametrize("interruption", [ValueError, KeyboardInterrupt])
def test_one_failure_cancels_the_other_jobs_and_leaves_the_loop_usable(interruption):
    cancelled = []

    async def endless():
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async def failing():
        raise interruption

    with pytest.raises(interruption):
        wait_for_all([endless(), failing()])
    assert cancelled
    assert wait_for_all([asyncio.sleep(0.01, "again")]) == ["again"]


def test_tools_are_found_by_name_and_in_files(tmp_path):
    file = tmp_path / "my tools.py"
    file.write_text(
        'from agentrl_lab.tools import tool\n@tool\ndef ping() -> str:\n    "Ping."', "utf-8"
    )
    box = Toolbox.load(ToolSettings(use=f"calculator, weather,{file}"))
    assert list(box.tools) == ["calculator", "weather", "ping"]
    for use, cause in (
        ("calculater", "Did you mean"),
        ("ping", "no tool"),
        (f"{file},{shutil.copy(file, tmp_path / 'twin.py')}", "Two"),
    ):
        with pytest.raises(UserError, match=cause):
            Toolbox.load(ToolSettings(use=use))


def test_annotations_become_calls():
    solution = "She has 48/2 = <<48/2=24>>24, so <<24=24>>24 and <<24*50=1200>>1,200.\n#### 1,200"
    assert [m["content"] for m in as_calculator_use(solution)] == [
        '<tool_call>{"name": "calculator", "arguments": {"expression": "48/2"}}</tool_call>',
        "24",
        '<tool_call>{"name": "calculator", "arguments": {"expression": "24*50"}}</tool_call>',
        "1200",
        "### ANSWER: 1200 ###",
    ]
    assert as_calculator_use("<<2*3=6>>6, and one more.\n#### 7") == []
