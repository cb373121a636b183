import json
import operator
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrl_lab.exercise import stand_ins
from agentrl_lab.tools import calculator
from agentrl_lab.tools.maths import algebra
from agentrl_lab.tools.maths.arithmetic import evaluate_arithmetic
from agentrl_lab.tools.maths.vocabulary import FUNCTIONS
from agentrl_lab.utils.worker import Worker


def table(text):
    """Rows of `expression -> result`, several to a line with bars between."""
    cells = re.split(r"[|\n]", text.strip())
    return [tuple(side.strip() for side in cell.split("->")) for cell in cells]


EXACT = table("""
    48+24 -> 72 | 0.1+0.2 -> 0.3 | 1/5 -> 0.2 | 2.50*40 -> 100 | -0 -> 0 | 10-3-2 -> 5 | +8 -> 8
    2^10 -> 1024 | 2**3**2 -> 512 | -2^2 -> -4 | 2^-2 -> 0.25 | 3--2 -> 5 | 2^(6/2) -> 8
    (-1)^(10^100+1) -> -1 | 10^25 -> 10000000000000000000000000 | 2^-20 -> 0.00000095367431640625
    2/3 -> 0.6666666667 | -1/3e9 -> -3.333333333e-10 | 10^12/3 -> 333333333333.33
    10^30/3 -> 3.333333333e+29 | 1+1/3e20 -> 1.000000000
    2(3+4) -> 14 | (1+2)(3+4) -> 21 | (1+2)3 -> 9 | 6/2(1+2) -> 9 | 2[1+(2)] -> 6
    1,000+1 -> 1001 | 1,234,567.5*2 -> 2469135 | 1_000*3 -> 3000 | $5.50*2 -> 11 | -$5 -> -5
    .5+5. -> 5.5 | 007 -> 7 | 1e3 -> 1000 | 2.5E-2 -> 0.025 | 15% -> 0.15 | 15% of 80 -> 12
    1 1/2 -> 1.5 | -1 1/2*2 -> -3 | 3/1 1/2 -> 2 | ½ -> 0.5 | 2¾+1 ¼ -> 4 | 5² -> 25 | 2⁻¹ -> 0.5
    6×7 -> 42 | 8÷2−1 -> 3 | 5 x 3 -> 15 | 10x10x2 -> 200 | 5 x (1+2) -> 15 | 5 x -3 -> -15
    2+2= -> 4 | 2+2 = ? -> 4 | 2+2=4 -> True | 2+2==5 -> False
    7//2 -> 3 | 10%3 -> 1 | 10 % 3 -> 1 | -1 mod 5 -> 4 | 50%-3 -> -2.5
    sqrt(6.25) -> 2.5 | √16+1 -> 5 | abs(-3) -> 3 | floor(-2.5) -> -3 | ceil(7/2) -> 4
    round(2.5) -> 3 | round(-2.5) -> -3 | round(1,234.567,2) -> 1234.57 | round(1250, -2) -> 1300
    max(100,200) -> 200 | max(1,000, 5) -> 1000 | min(3,abs(-1,000),2)+1,000 -> 1002
    5! -> 120 | factorial(0) -> 1 | comb(52,5) -> 2598960 | perm(5,2) -> 20 | comb(2,5) -> 0
    gcd(120,180) -> 60 | LCM(4,6) -> 12
""")
WITH_SYMPY = table("""
    sqrt(2) -> 1.414213562 | sqrt(2)^2 -> 2 | 2π -> 6.283185307 | exp(22) -> 3584912846.13
    8^(2/3) -> 4 | cbrt(-8) -> -2 | (-8)^(2/3) -> 4 | ln(e) -> 1 | log(8)/log(2) -> 3
    log(8,2) -> 3 | log10(1000) -> 3 | sin(pi) -> 0 | sin(30°) -> 0.5 | round(pi, 2) -> 3.14
    3x+2x -> 5*x | (x+1)(x-1) -> x^2 - 1 | (x^2-1)/(x-1) -> x + 1 | 5x(1+y) -> 5*x*y + 5*x
    factor(x²+2xy+y²) -> (x + y)^2 | sin(x)^2+cos(x)^2 -> 1
    2x+3=7 -> x = 2 | 0.1n=0.03 -> n = 0.3 | x^2=4 -> x = -2 or x = 2 | 2^x=8 -> x = 3
    x^3-3x+1=0 -> x = -1.879385242 or x = 0.3472963553 or x = 1.532088886
    x^5-x-1=0 -> x = 1.167303978 | sqrt(x+2)=x -> x = 2 | abs(x-1)=2 -> x = -1 or x = 3
    x+y=10, x-y=2 -> x = 6, y = 4 | a+b=1,500; a=2b -> a = 1000, b = 500
    xy=6, x+y=5 -> x = 2, y = 3 or x = 3, y = 2 | x+y=3 -> x = 3 - y
    a*x+b=0 -> x = -b/a (there may be others)
    x^2=-1 -> No real solution | x=x+1 -> No real solution | x+y=1, x+y=2 -> No real solution
    (x^2-1)/(x-1)=2 -> No real solution | 2(x+1)=2x+2 -> Always true | √8=2√2 -> True
    sin(x)=1 -> x = 1.570796327 (there may be others)
    1/(x-x) -> Error: division by zero. | 1/(1/sin(pi)) -> Error: division by zero.
    log(0) -> Error: log is undefined there. | log(5,0) -> Error: log is undefined there.
    (-4)^.5 -> Error: not a real number. | asin(2) -> Error: not a real number.
""")
HUGE = """
    9**9**9 9^9^9^9 9^-9^9 9^9^9.5 .5^(10^9+.5) 10^2000*10^2000 1e999999999 1001! (10^9)! x+9^9^9
    comb(10^9,10^8) round(1,10^9) round(pi,10^9) pi^pi^pi^pi exp(exp(exp(9))) exp(-10^9)
    sqrt(2)^10^9 (x+1)^9999 ((x+1)^50)^50 x=9^9^9
""".split()
NOT_MATHEMATICS = [
    *["", " \n", "=", "hello world", "I a", "5 apples", "2 or 3", "ok", "\0", "\ud800", "٣"],
    *["__import__('os').getcwd()", "print(1)", "().__class__", "lambda: 1", "[1, 2]", "0x10"],
    *["2+", "(2", "2)", "(2]", "2 3", "1.2.3", "1,5", "1,0000", "x>3", "1=2=3", "x=1, 2", "3x2+x"],
    *["5!!", "5%(2)", "f(x)=2", "sqrt 4", "sqrt(1, 2)", "max(1,000,5)", "round(1, .5)", "2.5!"],
    *["x!", "(-1)!", "sqrt(-1)", "(" * 60 + "1" + ")" * 60, "-" * 60 + "1", "1" * 1001],
    "+".join("1" * 201),
]


@pytest.fixture(autouse=True)
def patience(monkeypatch):
    """No result here should depend on how busy the machine is."""
    monkeypatch.setattr(algebra, "TIME_LIMIT", 30)


@pytest.fixture
def no_worker(monkeypatch):
    monkeypatch.setattr(algebra._worker, "ask", lambda *_, **__: pytest.fail("It needed SymPy."))


@pytest.mark.parametrize(("expression", "result"), EXACT)
def test_exact(expression, result, no_worker):
    assert calculator(expression) == result


@pytest.mark.parametrize(("expression", "result"), WITH_SYMPY)
def test_with_sympy(expression, result):
    assert calculator(expression) == result


@pytest.mark.parametrize("expression", HUGE)
def test_huge_results_are_refused_without_the_worker(expression, no_worker):
    assert calculator(expression) == "Error: too large to work out."


@pytest.mark.parametrize("expression", ["1/0", "1/(2-2)", "0^-1", "5//0", "5%0", "x/0", "1 1/0"])
def test_division_by_zero(expression, no_worker):
    assert calculator(expression) == "Error: division by zero."


@pytest.mark.parametrize("text", NOT_MATHEMATICS, ids=lambda text: ascii(text[:20]))
def test_what_is_not_mathematics_is_refused_without_the_worker(text, no_worker):
    assert re.fullmatch(r"Error: [a-z].{,90}", calculator(text))


def test_the_largest_inputs_and_results_work(no_worker):
    assert calculator("+".join("1" * 200)) == "200"
    assert calculator("(" * 50 + "1" + ")" * 50) == "1"
    assert calculator("3^5000") == str(3**5000)
    assert len(calculator("2^-5000")) == len("0.") + 5000


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_function_is_implemented(name):
    assert Fraction(calculator(f"{name}({', '.join('1' * FUNCTIONS[name][0])})")) >= 0


def test_the_exercise_keeps_to_its_stated_limits():
    two, big = Fraction(2), Fraction(2**4999)  # 2 bits, and 5,000
    assert evaluate_arithmetic(("^", two, Fraction(-5000))) == Fraction(1, 2**5000)
    assert evaluate_arithmetic(("*", big, big)) == big**2
    assert evaluate_arithmetic(("^", Fraction(0), Fraction(0))) == 1
    for tree in ("^", two, Fraction(-5001)), ("-", big, 2 * big), ("/", big**3, Fraction(0)):
        with pytest.raises(OverflowError):
            evaluate_arithmetic(tree)
    with pytest.raises(ValueError, match="whole"):
        evaluate_arithmetic(("^", two, big + Fraction(1, 2)))


def test_the_learners_function_is_given_the_whole_tree(monkeypatch):
    seen = []
    monkeypatch.setitem(stand_ins, "evaluate_arithmetic", lambda t: seen.append(t) or Fraction(9))
    assert calculator("2(3+4)") == "9"
    assert seen == [("*", 2, ("+", 3, 4))]


OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
TREES = st.recursive(
    st.integers(-9999, 9999).map(lambda cents: Fraction(cents, 100)),
    lambda trees: (
        st.tuples(st.sampled_from(list(OPERATORS)), trees, trees)
        | st.tuples(st.just("^"), trees, st.integers(-2, 2).map(Fraction))
    ),
    max_leaves=8,
)


def written(tree):
    if isinstance(tree, Fraction):
        return str(float(tree))
    return f"({written(tree[1])}){tree[0]}({written(tree[2])})"


def value_of(tree):
    if isinstance(tree, Fraction):
        return tree
    return OPERATORS.get(tree[0], pow)(value_of(tree[1]), value_of(tree[2]))


def agrees(result, value):
    if 10 ** value.denominator.bit_length() % value.denominator == 0:
        return Fraction(result) == value and "e" not in result
    return abs(Fraction(result) - value) <= abs(value) / 10**9


@settings(max_examples=150)
@given(TREES)
def test_random_trees_agree_with_fractions(tree):
    try:
        value = value_of(tree)
    except ZeroDivisionError:
        assert calculator(written(tree)) == "Error: division by zero."
    else:
        assert evaluate_arithmetic(tree) == value
        assert agrees(calculator(written(tree)), value)


def in_python(expression):
    """Python's own reading of plain arithmetic, done in fractions. For trusted text only."""
    assert re.fullmatch(r"[-+*/(). \d]+", expression)
    return Fraction(eval(re.sub(r"[\d.]+", r"Fraction('\g<0>')", expression)))


@given(st.lists(st.tuples(st.sampled_from([*OPERATORS, "//", "*-", "--"]), st.integers(1, 99))))
def test_precedence_is_pythons(steps):
    expression = "-7**2" + "".join(f"{sign}{number}" for sign, number in steps[:20])
    expression = expression.replace("//", "*1.5//")  # Python's // gives an int, and / then a float
    assert agrees(calculator(expression), in_python(expression))


PIECES = [*"0129.,_ ()[]+-*/^%!=;$xye½²√°", "1 1/2", "sqrt(", "max(", "round(", "log(", "pi"]


@settings(max_examples=200)
@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_any_text_gets_a_result_or_a_foreseen_error(text):
    result = calculator(text)
    assert result.encode() and not re.match(r"Error: [A-Z]", result)


def test_each_thread_gets_its_own_result():
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(calculator, [f"2x={2 * n}" for n in range(16)]))
    assert results == [f"x = {n}" for n in range(16)]


def test_a_time_out_is_an_error_and_the_worker_is_replaced(monkeypatch):
    assert calculator("x+x") == "2*x"
    stuck = algebra._worker.process
    with monkeypatch.context() as hurried:
        hurried.setattr(algebra, "TIME_LIMIT", 0.1)
        assert calculator("(x+y+z+1)^99") == "Error: no result after 0.1 s."
    assert stuck.poll() is not None
    assert calculator("x+x") == "2*x"


def test_a_missing_sympy_is_an_error_too(monkeypatch):
    bare = Worker(algebra._worker.command[-1])
    bare.command[1:1] = ["-I", "-S"]  # no installed packages
    monkeypatch.setattr(algebra, "_worker", bare)
    assert re.match(r"Error.*No module named 'sympy'", calculator("x+x"))


def test_arithmetic_does_not_import_sympy():
    script = """
import sys
from agentrl_lab.tools import calculator
print(calculator("2(3+4)"), "sympy" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"14", b"False"]


def annotations(path):
    """Who wrote each `<<expression=result>>` in a file, and what is between its brackets."""
    for line in path.read_text(encoding="utf-8").splitlines():
        for field in json.loads(line).values():
            author, text = ("model", field["solution"]) if type(field) is dict else ("human", field)
            yield from ((author, found) for found in re.findall(r"<<([^<>]*)>>", text))


def judge(annotation):
    """How the calculator's result compares with the annotation's, and why."""
    if annotation.count("=") != 1:
        return "not one ="
    expression, stated = annotation.replace(",", "").split("=")
    result = calculator(annotation.partition("=")[0])
    if re.search("[a-zA-Z]", expression):
        assert re.search("[a-zA-Z]", result)  # a formula or an error, and never a number
        return "words" if result.startswith("Error") else "variables"
    if " " in stated:
        return "result is not a number"
    if abs(Fraction(result) - Fraction(stated)) <= abs(Fraction(stated)) / 10**9:
        return "agrees"
    spelt_out = re.sub(r"(?<=\d)\(", "*(", expression)
    assert agrees(result, in_python(spelt_out))  # the fault is the annotation's
    return "wrong result"


def test_every_gsm8k_annotation(gsm8k):
    found = Counter(pair for path in gsm8k.glob("*.jsonl") for pair in annotations(path))
    verdicts = Counter()
    for (author, annotation), count in found.items():
        verdicts[author, judge(annotation)] += count
    assert verdicts == {
        ("human", "agrees"): 13635,
        ("model", "agrees"): 8221,
        ("model", "wrong result"): 27,  # 15/(1/4)=45
        ("model", "variables"): 9,  # x+56=86
        ("model", "not one ="): 7,  # A+4=4+4=8
        ("model", "words"): 3,  # 2/case*80=160
        ("model", "result is not a number"): 1,  # 400-250=150 000
    }
