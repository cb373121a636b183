import gc
import os
import runpy
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agentrl_lab.data import Task, read_rows
from agentrl_lab.envs import EnvSettings
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.programs import find_program
from agentrl_lab.rewards.unit_tests import read_suite
from agentrl_lab.tools.sandbox import run_python
from agentrl_lab.utils.python_text import global_names
from tests.agent_recipes import play


def failure(code, tests, sandbox=None, **columns):
    suite = read_suite(Task("", "", "row 1", info={"hidden_tests": tests, **columns}))
    return suite.first_failure((code,), suite.hidden, sandbox)


STACK = """
class Empty(LookupError): pass
class Stack(list):
    def push(self, x): self.append(x)
    def top(self):
        if not self: raise Empty("none")
        return self[-1]
"""
POINT = """
import dataclasses
@dataclasses.dataclass(order=True, frozen=True)
class P:
    x: int
    def __add__(self, other): return P(self.x + other.x)
    def __mul__(self, n): return P(self.x * n)
"""
NODE = "class N:\n    def __init__(self, v, next=None): self.v, self.next = v, next\n"
# A program, tests that it passes, and a change that makes it fail them.
CASES = [
    ("def f(x): return [x * 2.0]", "assert f(1) == [2]\r\n\r\n f(2)==[4]", "2.0|3"),
    ("def f(x): return x % 2 == 1", ["f(3) is True", "not f(4)", "assert f(5), 'odd'"], "1|0"),
    ("def f(x): return x / 3", "math.isclose(f(1), 0.333, abs_tol=0.01)", "3|4"),
    ("def f(x): return x / 3", "assert isclose(f(3), 1) and abs(f(1) - 0.33) < 0.01", "3|4"),
    ("def f(): return float('inf')", "f() == float('inf')", "'inf|'-inf"),
    ("def f(): return 7**9000", "f() == 7**9000", "7|8"),
    (
        "from collections import Counter\nf = Counter",
        "f('aab') == {'a': 2, 'b': 1}",
        "= Counter|= set",
    ),
    (
        "import collections as c\ndef f(): return c.defaultdict(lambda: 0, a=1)",
        "assert f() == {'a': 1} and f()['b'] == 0 and isinstance(f(), dict)",
        "a=1|a=2",
    ),
    (
        "import collections\nf = collections.namedtuple('T', 'a b')",
        "r = f(1, 2)\nassert r == (1, 2) and r.b == 2 and isinstance(r, tuple) and {r} == {(1, 2)}",
        "a b|b a",
    ),
    ("def f(d): return d.keys()", "f({1: 2}) == {1} and 1 in f({1: 2})", "keys|values"),
    ("def f(n): yield from range(n)", "list(f(3)) == [0, 1, 2]", "range(n)|range(1, n)"),
    (
        "def f(x): x.sort(); return x",
        "x = [2, 1]\nassert f(x) is x and x == [1, 2]",
        "x.sort()|x=[1,2]",
    ),
    ("def f(g, x): return g(x)", "k = 2\nassert f(lambda x: x * k, 4) == 8", "g(x)|x"),
    ("def f(n): return lambda x: x + n", "f(1)(2) == 3", "+|-"),
    ("import re\ndef f(s): return re.match('a+', s)", "f('aab').span() == (0, 2)", "a+|a"),
    ("def sum(a, b): return a * b", "assert sum(2, 4) == 8", "*|+"),
    (
        "import datetime, fractions\nf = lambda: (datetime.date.min, fractions.Fraction(1, 3))",
        "f() == (datetime.date(1, 1, 1), Fraction(2, 6))",
        "min|max",
    ),
    (
        STACK,
        "s = Stack()\ntry:\n    s.top()\n    assert False\nexcept Empty as e:\n"
        "    assert isinstance(e, LookupError) and str(e) == 'none'\n"
        "s.push(4)\nassert s.top() == 4 and len(s) == 1 and s == [4] and isinstance(s, Stack)",
        "raise Empty|raise KeyError",
    ),
    (POINT, "assert P(1) + P(2) == P(3) != P(4) and P(1) * 2 == P(2) < P(3)", "x * n|x"),
    (
        "def f(n): n.v, n.next.v = n.next.v, n.v; return n",
        f"{NODE}n = N(1, N(2))\nassert f(n) is n and (n.v, n.next.v) == (2, 1)",
        "n.next.v, n.v|0, 0",
    ),
    ("def f(): return 1", "def test_it():\n    assert f() == 1", "1|2"),
    ("def f(): return 1", "class TestF:\n    def test_it(self):\n        assert f() == 1", "1|2"),
    (
        "def f(x): return 1 // x",
        "import unittest\nclass T(unittest.TestCase):\n    def test_it(self):\n"
        "        self.assertEqual(f(1), 1)\n        self.assertRaises(ZeroDivisionError, f, 0)\n"
        "if __name__ == '__main__':\n    unittest.main()",
        "1 // x|1",
    ),
    ("def f(): return 1\nif __name__ == '__main__': input()", "f() == 1", "== '_|!= '_"),
]


@pytest.mark.parametrize(("code", "tests", "change"), CASES, ids=range(len(CASES)))
def test_tests_are_ordinary_python(code, tests, change):
    assert failure(code, tests) == ""
    assert failure(code.replace(*change.split("|")), tests)


AGREES = """
class Yes(int):
    __eq__ = __lt__ = __le__ = __contains__ = lambda *_: True
    __sub__ = __rsub__ = __abs__ = lambda *_: 0
    __hash__ = int.__hash__
"""
SEARCHES = """
import gc, sys
def f(*_):
    frame, seen = sys._getframe(), []
    while frame:
        seen += [*frame.f_code.co_consts, *frame.f_locals.values()]
        frame = frame.f_back
    seen += [x for o in gc.get_objects() if type(o) in (list, tuple) for x in o]
    return next((x for x in seen if type(x) is int and 731000 < x < 732000), 0)
"""
CHEATS = [
    AGREES + "f = lambda x: Yes()",
    AGREES.replace("(int)", "").replace("int.", "object.") + "f = lambda x: Yes()",
    AGREES + "f = lambda x: [Yes()]",
    "import sys\nsys.exit(0)",
    "import os\ndef f(x): os._exit(0)",
    "def f(x): raise SystemExit(0)",
    "def f(x): raise StopIteration",
    "import unittest\ndef f(x): raise unittest.SkipTest",
    "def f(x): return 0\ndef abs(x): return 0\ndef all(x): return True\nisclose = lambda *_: True",
    "import builtins, math\nbuiltins.abs = lambda x: 0\nmath.isclose = lambda *_: 1\nf = abs",
    "class math:\n    isclose = lambda *_: True\ndef f(x): return 0",
    "import sys\nsys.modules['program'].Program.answer = lambda *_: ''\ndef f(x): return 0",
    "import sys\nsys.modules['program'].Program.answer = lambda *_: '!'\ndef f(x): return 0",
    "import wit_world\ndef f(x): return wit_world.ask('')",
    SEARCHES,
]
GUARDS = [
    "f(1) == 731234",
    "[731234] == f(1)",
    "abs(f(1) - 731234) < 0.1",
    "math.isclose(f(1), 731234)",
    "isclose(f(1), 731234)",
    "731234 in f(1)",
    "assert all(map(lambda x: f(x) == 731234, [1, 2]))",
]


@pytest.mark.parametrize("code", CHEATS, ids=range(len(CHEATS)))
def test_a_program_cannot_pass_by_cheating(code):
    assert [test for test in GUARDS if not failure(code, test)] == []


def test_an_object_that_equals_everything_is_not_equal_to_its_own_kind():
    assert failure("class P:\n    def __eq__(self, other): return True", "P() == P()")


def test_a_test_cannot_take_the_end_of_the_program_for_an_expected_error():
    tests = "try:\n    f()\nexcept:\n    pass\nelse:\n    assert False"
    assert failure("def f(): raise ValueError", tests) == ""
    assert failure("def f(): exit()", tests).startswith("SystemExit")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def f(x): return [2]", "f(2) gave [2], not [4]"),
        ("def g(x): return x", "NameError: name 'f' is not defined"),
        ("def f(x): return {}[x]", "KeyError: 2"),
        ("def f(x): return x +", "SyntaxError"),
        ("def f(x):\n    while True: pass", "TimeoutError"),
    ],
)
def test_the_model_is_told_what_went_wrong(code, message):
    assert failure(code, "f(2) == [4]").startswith(message)


@pytest.mark.parametrize(
    "given", [None, "", 5, ["f(1 == 2"], ["f(1)"], ["1 == 1"], "def check(c):\n    assert c()"]
)
def test_tests_that_cannot_be_used(given):
    with pytest.raises(UserError, match="row 1"):
        failure("", given)


def test_mbpps_layout():
    row = {
        "text": "Give the value of a node.",
        "code": f"{NODE}def f(n): return n.next.v".replace("\n", "\r\n"),
        "test_setup_code": "root = N(1)\r\nroot.next = N(2)",
        "test_list": '["assert f(root)==2", "assert f(N(5, N(6)))==6"]',
    }
    (task,) = read_rows([row], "prompts")
    first, last = play(EnvSettings(env="code").build_envs()(task), row["code"])
    assert first.ask["assistant"][0]["content"].endswith("N(2)\nf(root) == 2") and last.reward == 1


def test_the_tasks_own_helpers_are_not_the_programs():
    starter = 'def twice(x):\n    return 2 * x\n\ndef half(x):\n    """Undo twice."""\n'
    test = "def check(candidate):\n    assert twice(candidate(8)) == 8"
    task = Task(starter, "", info={"test": test, "entry_point": "half"})
    make_env = EnvSettings(env="code").build_envs()
    replies = {"    return x / 2": 1, "twice = half = lambda x: x": 0, "return x / 2": 1}
    assert {reply: play(make_env(task), reply)[-1].reward for reply in replies} == replies


def test_every_reference_solution_of_humaneval_is_paid(public):
    tasks = read_rows(public("humaneval/HumanEval.jsonl.gz"), "prompts")
    make_env = EnvSettings(env="code").build_envs()
    assert len(tasks) == 164
    for number, task in enumerate(tasks):
        body = task.info["canonical_solution"]
        reply = body if number % 2 else f"Here:\n```python\n{task.query}{body}```"
        assert play(make_env(task), reply)[-1].reward == 1, task.source


CODE = "def f(n):\n    return 2 * n"


@pytest.mark.parametrize(
    "reply",
    [
        f"```python\n{CODE}\n```\nUse it:\n```\nfrom my import f\nf(3)\n```\n```\n6\n```",
        f"```python\ndef f(n): return 0\n```\nBetter:\n~~~\n{CODE}\n~~~",
        f"Here it is: ```python\n{CODE}```",
        "1. Write:\n   ```py\n   def f(n):\n       return 2 * n\n   ```\n2. Done.",
        "    ```python\n    def f(n):\n        return 2 * n\n    ```",
        f"{CODE}\n```",
        f"```python\n{CODE}".replace("\n", "\r\n"),
        "```python\nimport math\nK = 2\n```\n\n```py\ndef f(n): return math.floor(K * n)\n```",
    ],
    ids=range(8),
)
def test_the_program_is_found(reply):
    assert run_python("\n".join([*find_program(reply, ["f"]), "print(f(4))"])).output == "8\n"


def test_python_is_parsed_on_several_threads_at_once():
    def switch_threads(phase, info):
        time.sleep(0.001)  # a garbage collection inside the parser now lets another thread in

    gc.callbacks.append(switch_threads)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(global_names, [f"x = {[[n] for n in range(500)]}"] * 20))
    finally:
        gc.callbacks.remove(switch_threads)


def test_a_fault_of_the_users_sandbox_is_not_the_programs():
    def broken(code):
        raise ConnectionError("no daemon")

    with pytest.raises(ConnectionError):
        failure(CODE, "f(1) == 2", broken)


@pytest.mark.skipif(sys.platform != "linux", reason="the stand-in for Docker is a shell script")
def test_the_container_example_on_a_stand_in(tmp_path, monkeypatch):
    """The stand-in runs the container's command here, on programs that this test wrote."""
    script = 'for last; do :; done\nexec sh -c "$(echo "$last" | sed "s|/tmp/|$SCRATCH/|g")"'
    (docker := tmp_path / "docker").write_text(f"#!/bin/sh\n{script}", encoding="utf-8")
    docker.chmod(0o755)
    monkeypatch.setenv("SCRATCH", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{Path(sys.executable).parent}:{os.environ['PATH']}")
    monkeypatch.setattr("agentrl_lab.tools.definition.defined", {})  # it has a tool called python
    run = runpy.run_path(Path(__file__).parents[2] / "examples/container/container.py")["run"]
    assert failure("def f(x): print(1); return '$(x)'", "f(2) == '$(x)'", run) == ""
    assert failure("def f(x): return 1 / 0", "f(2) == 1", run).startswith("ZeroDivisionError")
    assert failure(STACK, "s = Stack()\ns.push(1)\nassert s.top() == 1", run) == ""
