import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from agentrl_lab.errors import UserError
from agentrl_lab.tools import ToolCall
from agentrl_lab.tools.sandbox import build, run_python
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.utils.event_loop import wait_for_all


def as_tool(code):
    toolbox = Toolbox.load(ToolSettings(use="python", timeout=1e-9))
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
        ("x = 'a' * 10**9", "MemoryError"),
        ("x = []\nwhile True: x.append('a' * 10**6 + str(len(x)))", "MemoryError"),
        ("while True: print('a' * 1000)", "MemoryError"),
        ("def f(): f()\nf()", "RecursionError"),
        ("def f(:", "SyntaxError"),
        ("import time\nwhile True: time.time()", "TimeoutError"),
        ("import select\nselect.select([], [], [], 1e6)", "cannot wait"),
        ("import subprocess\nsubprocess.run('ls')", "OSError"),
        ("import os\nos._exit(0)", "SystemExit"),
        ("x = []\nfor _ in range(10**5): x = [x]\nrepr(x)", "RecursionError"),
        ("import numpy", "ModuleNotFoundError"),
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


def test_a_listener_on_this_machine_is_out_of_reach():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        result = run_python(f"import socket\nsocket.create_connection({server.getsockname()})")
        assert result.error.startswith("OSError")
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("code", "output"),
    [
        ("d = {'a': 1, 'b': 2}\nprint(max(d, key=d.get))", "b"),
        ("import re\nprint(re.sub(r'([a-z])([A-Z])', r'\\1_\\2', 'redFox'))", "red_Fox"),
        ("def f(): yield 1\nprint(*f(), '你'.encode('gbk').hex())", "1 c4e3"),
        ("import sys\nprint(min(sys.maxsize, 10**12))", "1000000000000"),
        ("from datetime import datetime\nprint(datetime.strptime('2020', '%Y').year)", "2020"),
        (
            "import functools, sys\nsys.setrecursionlimit(10**5)\n@functools.cache\n"
            "def f(n): return n and f(n - 1) + 1\nprint(f(5000))",
            "5000",
        ),
        (
            "import asyncio\nasync def f(n): await asyncio.sleep(n); print(n, end='')\n"
            "async def both(): await asyncio.gather(f(2), f(1))\nasyncio.run(both())",
            "12",
        ),
        ("import time\nt = time.time()\ntime.sleep(5)\nprint(round(time.time() - t))", "5"),
        ("print(1)\nraise SystemExit", "1"),
    ],
    ids=lambda text: text[:24],
)
def test_it_is_python(code, output):
    assert as_tool(code).text == output


def test_time_and_chance_do_not_depend_on_the_machines_load():
    code = "import random, time\nn, end = 0, time.monotonic() + 0.02\n"
    code += "while time.monotonic() < end: n += sum(range(99))\nprint(n, random.random())"
    with ThreadPoolExecutor(8) as pool:
        (result,) = set(pool.map(run_python, [code] * 16))
    assert int(result.output.split()[0]) > 0


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("AGENTRL_LAB_CACHE", str(tmp_path / "file" / "cache"))
    with pytest.raises(UserError, match="Set AGENTRL_LAB_CACHE"):
        build.load_component(None)
