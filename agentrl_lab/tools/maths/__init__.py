"""The calculator. A model's text is only ever read as mathematics, and never run.

text -> tokens.py -> parser.py -> a tree -> exact.py, arithmetic.py -> numerals.py

What fractions cannot settle, such as algebra or `sqrt(2)`, goes through algebra.py to SymPy.
"""

from agentrl_lab.tools.maths.calculate import calculator

__all__ = ["calculator"]
