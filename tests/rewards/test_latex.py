import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrl_lab.errors import UserError
from agentrl_lab.rewards import grade_answer, latex
from agentrl_lab.utils.worker import Worker

SCRIPT = latex._worker.command[-1]
SLOW = r"\sqrt{2}+\sin(\exp(\exp(17)))"
EQUAL = [
    (r"\frac{1}{\sqrt{2}}", r"\frac{\sqrt{2}}{2}"),
    (r"2\sqrt3", r"\sqrt{12}"),
    ("2*sqrt(3)", "√12"),
    (r"x = \sqrt{8} \approx 2.83", r"2\sqrt{2}"),
    (r"2\sqrt{2} \text{ cm}", r"\sqrt{8}"),
    (r"0.5\pi", "π/2"),
    ("2^{10}", "1024"),
    (r"\frac\pi2", r"\pi/2"),
    ("120", "5!"),
    ("(x+1)^2", "x^2 + 2x + 1"),
    ("1 + x**2", "x²+1"),
    ("2(3)x", "6x"),
    (r"\frac{x^2-1}{x-1}", "x+1"),
    (r"\frac{1}{i}", "-i"),
    (r"\ln 4", r"2\ln 2"),
    ("y = 1 + 2x", "y=2x+1"),
    ("2x - y + 1 = 0", "y=2x+1"),
    (r"3 \ge x", "x ≤ 3"),
    (r"\left[0.5, \infty\right)", r"[\frac{1}{2},\infty)"),
    (r"(2,3) \cup (0,1)", r"(0,1)\cup(2,3)"),
    (r"\{3, 2, 1\}", r"\{1,2,3\}"),
    (r"1 \pm \sqrt{2}", r"1-\sqrt{2}, 1+\sqrt{2}"),
    ("2 and 1", "1, 2"),
    (r"(3, \frac{1}{2})", "(3,0.5)"),
    (r"\begin{pmatrix} 0.5 \\ 1 \end{pmatrix}", r"\begin{pmatrix}1/2\\1\end{pmatrix}"),
]
UNEQUAL = [
    ("1.414214", r"\sqrt{2}"),
    ("3.14159265358979323846", r"\pi"),
    ("0.333333x", r"\frac{x}{3}"),
    ("(0.333333, 1)", r"(\frac{1}{3}, 1)"),
    ("2^{-100}", "2^{-101}"),
    (r"\sqrt{2} + 10^{-80}", r"\sqrt{2}"),
    (r"\sqrt{2} or \sqrt{3}", r"\sqrt{2}"),
    (r"\sqrt{3} \text{ or } \sqrt{2}", r"\sqrt{2}"),
    (r"\sqrt{2}, \sqrt{3}", r"\sqrt{2}"),
    (r"\sqrt{3} = \sqrt{2}", r"\sqrt{2}"),
    (r"\pm\sqrt{2}", r"\sqrt{2}"),
    (r"9\%", r"\sqrt{81}"),
    ("(12+7)^1", "19"),
    ("2(3)x", "5x"),
    ("R^2", "r^2"),
    ("x", r"\sqrt{x^2}"),
    ("(2, 1)", "(1, 2)"),
    ("[1, 2)", "(1, 2)"),
    (r"\{1, 2\}", "(1, 2)"),
    ("x < 3", r"x \le 3"),
    (r"\frac{x}{0}", r"\frac{y}{0}"),
    (r"\sqrt{2})", r"\sqrt{2}"),
    (r"\sqrt{2}_{3}", r"\sqrt{3}"),
    ("2_{3}x", "2x"),
    (r"\sqrt{2} \approx \sqrt{3}", r"\sqrt{2}"),
]


def grade(stated, truth, **options):
    return grade_answer(rf"So $\boxed{{{stated}}}$.", truth, **options)


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """No verdict here should depend on how busy the machine is."""
    monkeypatch.setattr(latex, "TIME_LIMIT", 30)


@pytest.mark.parametrize(("stated", "truth"), EQUAL)
def test_equal(stated, truth):
    assert grade(stated, truth)


@pytest.mark.parametrize(("stated", "truth"), UNEQUAL)
def test_unequal(stated, truth):
    assert not grade(stated, truth)


def test_a_tolerance_reaches_inside_formulas():
    assert grade("(1.414, 5)", r"(\sqrt{2}, 5)", tolerance=0.001)
    assert not grade("1.41", r"\sqrt{2}", tolerance=0.001)


@settings(max_examples=10)
@given(st.integers(1, 30), st.integers(1, 30))
def test_a_product_equals_its_expansion_and_nothing_near_it(a, b):
    assert grade(f"(x+{a})(x+{b})", f"x^2+{a + b}x+{a * b}")
    assert not grade(f"(x+{a})(x+{b})", f"x^2+{a + b}x+{a * b}.0000000000000001")


def test_each_thread_gets_its_own_verdict():
    with ThreadPoolExecutor(4) as pool:
        verdicts = list(pool.map(grade, [r"\sqrt{8}", r"\sqrt{7}"] * 8, [r"2\sqrt{2}"] * 16))
    assert verdicts == [True, False] * 8


def test_a_time_out_is_wrong_and_the_worker_is_replaced(monkeypatch):
    assert grade(*EQUAL[0])
    stuck = latex._worker.process
    with monkeypatch.context() as hurried:
        hurried.setattr(latex, "TIME_LIMIT", 0.1)
        assert not grade(SLOW, r"\sqrt{2}")
    assert stuck.poll() is not None
    assert grade(*EQUAL[0])


def test_math_verify_is_missed_only_when_it_is_needed(monkeypatch):
    bare = Worker(SCRIPT)
    bare.command[1:1] = ["-I", "-S"]  # no installed packages
    monkeypatch.setattr(latex, "_worker", bare)
    assert grade(r"\frac{1}{2}", "0.5") and grade(r"\sqrt 2", r"\sqrt{2}")
    for stated in "3", r"\frac{1}{3}", "3, 4", "3 or 4", "4x", "garden", "9^{9^{9^9}}":
        assert not grade(stated, "4")
    with pytest.raises(UserError, match="pip install math-verify"):
        grade(*EQUAL[0])


def test_no_text_reaches_sympys_python_parser():
    # `sympify` hands every string to `parse_expr`, which is the way to `eval`.
    script = f"""
from sympy.parsing import sympy_parser
import sympy.physics.units  # parses its own names as it loads
from agentrl_lab.utils.worker import serve
sympy_parser.parse_expr = lambda text, *args, **kwargs: print("LEAK", text)
serve({SCRIPT!r})
"""
    formulas = [
        "1.5",
        "1,000",
        "1E3",
        r"5\\%",
        "f(2, 3)",
        r"\\gcd(4, 6)",
        r"\\text{exit()}",
        "x_{1}",
    ]
    requests = "".join(f'[["{formula}", "x", 0], 30]\n' for formula in formulas)
    done = subprocess.run(
        [sys.executable, "-c", script], input=requests, capture_output=True, text=True, timeout=120
    )
    assert done.stdout.split() == ["ready"] + ["false"] * len(formulas)


def test_a_busy_worker_ends_after_its_parent_dies():
    script = f"""
import json, os
from agentrl_lab.rewards import latex
latex._worker.start()
latex._worker.process.stdin.write(json.dumps([[{SLOW!r}, "1", 0], 0]).encode() + b"\\n")
print(latex._worker.process.pid, flush=True)
os._exit(0)
"""
    pid = int(subprocess.check_output([sys.executable, "-c", script], timeout=120))
    for _ in range(300):
        try:
            worker = psutil.Process(pid)
            if worker.status() == psutil.STATUS_ZOMBIE:
                return
            psutil.wait_procs([worker], timeout=0.1)
        except psutil.NoSuchProcess:
            return
    worker.kill()
    pytest.fail("The worker outlived its parent.")
