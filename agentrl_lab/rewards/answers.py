"""Compare the last answer that a reply states with the truth.

A policy is trained against this code and will exploit any generosity in it. So only the last
stated answer counts, a list of candidates is wrong, and numbers must be exactly equal.

`markers` finds the answer, `plain` reads numbers and `units` their units, `notation` reads choices
and bases, and `latex` compares formulas. Anything else must be the same text. For answers that are
words, `text` has better measures.
"""

import functools
import math
import re
from fractions import Fraction

from agentrl_lab.data.accepted import accepted_answers
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.latex import same_mathematics
from agentrl_lab.rewards.markers import bare_answer, last_answer, states_verbatim
from agentrl_lab.rewards.notation import in_a_base, stated_choice
from agentrl_lab.rewards.plain import clean, lone_number, quantity
from agentrl_lab.rewards.units import same_unit

NAMED = re.compile(r"([a-zA-Z]|\\[a-z]+|[a-z]\([a-z]\)) ?(?:=|\\in\b) ?([^=]+)")  # x = 3
POWER_OR_FUNCTION = re.compile(r"[\\^√!]|sqrt")
ARITHMETIC = re.compile(r"[\d)}!] ?(?:[-+*×·÷(]|\\(?:times|cdot|div))|\\(?:sum|prod|int|lim)")


@functools.lru_cache(maxsize=4096)  # a reply is graded for the log, and again for the reward
def grade_answer(response: str, truth: str, *, tolerance: float = 0.0) -> bool:
    """Whether the last answer stated in `response` equals `truth`.

    Numbers compare by exact value, so 0.5 is 1/2, and LaTeX by its meaning. Anything else compares
    as text, ignoring case and formatting. A reply with no answer marker counts only if it is the
    answer and nothing else. If `truth` is a JSON list of texts, each of them is right.

    Args:
        tolerance: how far off a number may be, as a share of the truth: 0.01 allows 1%.
    """
    if not 0 <= tolerance < math.inf:
        raise UserError(f"The tolerance must be finite and at least 0, not {tolerance!r}.")
    answers = accepted_answers(truth)
    return any(_equals(response, each, tolerance) for each in answers) or any(
        states_verbatim(response, each) for each in {*answers, truth}
    )


def _equals(response: str, truth: str, tolerance: float) -> bool:
    written = (marked := last_answer(response)) or bare_answer(response)
    stated, expected = _without_names(clean(written), clean(truth))
    if not stated or not expected:
        return False
    target = quantity(expected)
    if target is not None and not same_unit((written, stated), (truth, expected)):
        return False
    if stated == expected:
        return True

    if re.fullmatch("[A-J]", expected) and (choice := stated_choice(stated)):
        return choice == expected
    if number := in_a_base(expected):  # the question names the base, so a reply may leave it out
        return number in (in_a_base(stated), (stated.upper(), number[1]))

    if target is None:
        # Case matters in a formula: R^2 and r^2 are different areas.
        if stated.casefold() == expected.casefold() and not re.search(r"[\\^]", expected):
            return True
    elif (value := lone_number(stated, in_prose=bool(marked))) is not None:
        return abs(value - target) <= Fraction(str(tolerance)) * abs(target)
    elif ARITHMETIC.search(stated) or not POWER_OR_FUNCTION.search(stated):
        # 2^{10} is a way to write 1024, but a policy must not get us to do the question's sum.
        return False
    return same_mathematics(stated, expected, float(tolerance))


def _without_names(stated: str, expected: str) -> tuple[str, str]:
    """Drop the `x =` from `x = 3`, unless the other side is a different equation."""
    ours, theirs = NAMED.fullmatch(stated), NAMED.fullmatch(expected)
    if ours and theirs and ours[1] == theirs[1]:
        return ours[2], theirs[2]
    if ours and "=" not in expected and not theirs:
        return ours[2], expected
    if theirs and "=" not in stated and not ours:
        return stated, theirs[2]
    return stated, expected


def is_matchable(truth: str) -> bool:
    """False for a truth that no model would state word for word, such as a worked solution."""
    answers = accepted_answers(truth)
    return any(len(a) <= 20 or (len(a) <= 300 and "\n" not in a.strip()) for a in answers)
