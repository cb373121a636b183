"""The process in which reasoning-gym's scorers run. It is run by path and imports nothing of ours.

Several of them hand the reply to `eval`, or to SymPy's `parse_expr`, which ends in `eval`. Here the
first reads only literals and the second only formulas. A scorer takes a refusal as a wrong answer.
"""

import ast
import base64
import functools
import pickle
import sys
from typing import Any

import reasoning_gym
import sympy
from sympy.parsing import sympy_parser

# What SymPy's parser writes around a name or a decimal, as in Symbol('x').
TAKE_TEXT = {"Symbol", "Function", "Float"}
NAMES = {*TAKE_TEXT, "Integer", "Rational", "E", "I", "pi", "oo", "abs", *sympy.functions.__all__}
NODES = (ast.Expression, ast.BinOp, ast.UnaryOp, ast.Call, ast.operator, ast.unaryop, ast.Load)


def evaluate_formula(code: str, variables: dict[str, Any], functions: dict[str, Any]) -> Any:
    """`eval`, for nothing but numbers, variables, operators and mathematical functions."""
    tree, texts = ast.parse(code.strip(), mode="eval"), set()
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(name), [ast.Constant(str()) as text]) if name in TAKE_TEXT:
                texts.add(text)
            case ast.Constant(value) if node in texts or isinstance(value, int | float):
                pass
            case ast.Name(name) if name in NAMES or name in variables:
                pass
            case _ if not isinstance(node, NODES):
                raise ValueError("Text must never be run as Python.")
    return eval(compile(tree, "<formula>", "eval"), functions, variables)


def prepare() -> None:
    sympy_parser.eval_expr = evaluate_formula
    for name, module in list(sys.modules.items()):
        if name.startswith("reasoning_gym."):
            vars(module)["eval"] = ast.literal_eval
    # This one evaluates its own problem, such as 0x3 << 0x1, and reads the reply with `int`.
    vars(reasoning_gym.arithmetic.bitwise_arithmetic)["eval"] = lambda problem: evaluate_formula(
        problem, {}, {}
    )


scorer = functools.cache(reasoning_gym.get_score_answer_fn)


def answer(reply: str, entry: str) -> float | str:
    """The score, or what is wrong with the row."""
    row = pickle.loads(base64.b64decode(entry))
    try:
        score = scorer(row["metadata"]["source_dataset"])
    except (LookupError, TypeError, ValueError) as error:
        return f"The row's metadata.source_dataset names no task of reasoning-gym: {error!r}"
    try:
        return float(score(reply, row))
    except Exception:  # some scorers let a reply that they cannot read raise
        return 0.0
