import gc
import os
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.unit_tests import RESULT, first_failure, read_tests
from agentrl_lab.tools import ToolCall
from agentrl_lab.tools.sandbox import Execution, run_python
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.utils.event_loop import wait_for_all


def as_tool(code):
    toolbox = Toolbox.load(ToolSettings(use="python", timeout=60))
    return wait_for_all([toolbox.run([ToolCall("python", {"code": code})])])[0][0]


def test_a_program_prints_and_leaves_nothing_behind():
    assert as_tool("import math\nx = math.comb(5, 2)\nprint(x, 'é')").text == "10 é"
    assert "NameError" in as_tool("print(x)").text


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("while True: pass", "TimeoutError"),
        ("import time\nwhile True: time.sleep(0.4)", "TimeoutError"),
        ("try:\n    while True: pass\nexcept BaseException:\n    while True: pass", "TimeoutError"),
        ("x = 'a' * 10**10", "MemoryError"),
        ("x = []\nwhile True: x.append('a' * 10**6 + str(len(x)))", "MemoryError"),
        ("while True: print('a' * 1000)", "MemoryError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("def f(:", "SyntaxError"),
        ("import socket", "ModuleNotFoundError"),
        ("import subprocess", "ModuleNotFoundError"),
        ("#" * 200_000, "longer than"),
    ],
    ids=lambda text: text[:24],
)
def test_what_goes_wrong_is_a_tool_error(code, error):
    observation = as_tool(code)
    assert observation.failure == "failed" and error in observation.text

    assert as_tool("print(1)").text == "1"


def test_files_and_variables_are_out_of_reach(tmp_path, monkeypatch):
    monkeypatch.setenv("A_SECRET", "hidden")
    (secret := tmp_path / "secret").write_text("hidden", encoding="utf-8")
    programs = [
        f"print(open({str(secret)!r}).read())",
        f"import pathlib\nprint(pathlib.Path({str(secret)!r}).read_text())",
        f"open({str(tmp_path / 'new')!r}, 'w').write('x')",
        "import os\nprint(os.getenv('A_SECRET'))",
    ]
    assert not any("hidden" in as_tool(program).text for program in programs)
    assert list(tmp_path.iterdir()) == [secret]


def unit_tests(given):
    return read_tests(Task("", "", "row 1", info={"tests": given}), "tests")


@pytest.mark.parametrize(
    ("code", "failure"),
    [
        ("def f(x): return [x * 2]", ""),
        ("def f(x):\n    print('working', end='')\n    return [x * 2.0]", ""),
        ("def f(x): return [2]", "f(2) gave [2], not [4]"),
        ("def g(x): return x", "NameError"),
        ("class A:\n    def __eq__(self, other): return True\ndef f(x): return A()", "f(1) gave"),
        ("def f(x): return [x * 2]\nraise SystemExit", "SystemExit"),
        ("def print(*words): pass\ndef f(x): return 0", "one result"),
    ],
)
def test_unit_tests(code, failure):
    found = first_failure(code, unit_tests("assert f(1) == [2]\r\n\r\n f(2)==[4]"), run_python)
    assert failure in found and bool(found) == bool(failure)


def test_results_are_checked_on_several_threads_at_once():
    value = [[number] for number in range(500)]
    tests = unit_tests([f"f(1) == {value}"])

    def check(_):
        return first_failure("", tests, lambda code: Execution(f"{RESULT}{value}"))

    def switch_threads(phase, info):
        time.sleep(0.001)  # a garbage collection inside the parser now lets another thread in

    gc.callbacks.append(switch_threads)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(check, range(20))) == {""}
    finally:
        gc.callbacks.remove(switch_threads)


@pytest.mark.parametrize("given", [None, "", 5, ["f(1) < 2"], ["f(1) == g(2)"], ["f(1 == 2"]])
def test_tests_that_cannot_be_read(given):
    with pytest.raises(UserError, match="row 1"):
        unit_tests(given)


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for Docker is a shell script")
def test_the_container_example_on_a_stand_in(tmp_path, monkeypatch):
    """The stand-in runs the container's command here, on programs that this test wrote."""
    script = 'for last; do :; done\nexec sh -c "$(echo "$last" | sed "s|/tmp/|$SCRATCH/|g")"'
    (docker := tmp_path / "docker").write_text(f"#!/bin/sh\n{script}", encoding="utf-8")
    docker.chmod(0o755)
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    run = runpy.run_path(Path(__file__).parents[2] / "examples/container/container.py")["run"]
    tests = unit_tests(["f(2) == '$(x)'"])
    assert first_failure("import heapq\ndef f(x): return '$(x)'", tests, run) == ""
    assert first_failure("def f(x): return 1 / 0", tests, run).startswith("ZeroDivisionError")
