"""The tool itself: text in and text out, whatever goes wrong."""

from fractions import Fraction

from agentrl_lab.tools.definition import tool
from agentrl_lab.tools.maths.algebra import simplify, solve
from agentrl_lab.tools.maths.exact import fold
from agentrl_lab.tools.maths.numerals import show_number
from agentrl_lab.tools.maths.parser import parse


@tool
def calculator(expression: str) -> str:
    """Do arithmetic, simplify algebra or solve equations.

    Args:
        expression: Such as 2*(3+4) or 3x+1=7.
    """
    try:
        return _calculate(expression)
    except ZeroDivisionError:
        return "Error: division by zero."
    except OverflowError:
        return "Error: too large to work out."
    except (ValueError, TimeoutError) as error:
        return f"Error: {error}."
    except Exception as error:  # no expression is worth ending a training run for
        return f"Error: {type(error).__name__}: {error}"


def _calculate(expression: str) -> str:
    trees, are_equations = parse(expression)
    trees = [fold(tree) for tree in trees]
    if not are_equations:
        return show_number(trees[0]) if isinstance(trees[0], Fraction) else simplify(trees[0])
    if all(isinstance(tree, Fraction) for tree in trees):  # no unknowns, as in 2+2=4
        return str(all(tree == 0 for tree in trees))
    return solve(trees)
