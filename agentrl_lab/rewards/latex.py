r"""Compare mathematics such as `\frac{1}{\sqrt{2}}` by its meaning, under a real time limit.

SymPy can spend hours on a short formula, and math-verify's own time-outs use signals, which fail
off the main thread. So the comparison, `latex_worker.py`, runs in a process that can be killed.
"""

import re
from pathlib import Path

from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import log
from agentrl_lab.utils.worker import StartError, Worker

TIME_LIMIT = 0.75  # seconds of processor time for one comparison
_worker = Worker(Path(__file__).with_name("latex_worker.py"))

FUNCTIONS = r"sqrt|pi|(?:arc)?(?:sin|cos|tan)|sec|csc|cot|log|ln|exp"
SYMBOLS = {"π": r"\pi ", "∞": r"\infty ", "×": r"\times ", "·": r"\cdot ", "÷": "/", "√": r"\sqrt"}
SYMBOLS |= {"≤": r"\le ", "≥": r"\ge ", "±": r"\pm ", "∪": r"\cup ", "<=": r"\le ", ">=": r"\ge "}
MATHEMATICS = re.compile(
    r"""
      \\[a-zA-Z{] | \^ | \d! | [(\[{] .* , .* [)\]}] | \d ,\ ? -?\d
    | \d[a-z]\b | \b[a-zA-Z] \ ?[-+*/=<>] | [-+*/=<>]\ ? [a-zA-Z]\b
    """,
    re.VERBOSE,
)
# LaTeX would read `yes` as y·e·s, `2 3` as a product, and `or` as a list.
# The parser would also skip a number's subscript, and whatever follows \approx.
NOT_A_FORMULA = re.compile(
    r"(?<![\\a-zA-Z])(?:[a-zA-Z]{4}|(?:or|not|yes|no)\b)|\d \d|[%?]|\d ?_|\\approx"
)
# Plainly too big to work out. Refusing these here saves killing a worker and starting another.
BOMB = re.compile(
    r"""
      \^ [{( ]* \d+ [}) ]* [\^!]                          # a tower of powers
    | \^ [{( -]* \d{5} | \) \^ \{ \d{3}                   # a huge exponent
    | (?: \d{5} | ! ) [}) ]* ! | \\binom \{ \d+ \^        # a huge factorial
    | (?: [{(] [^{(})]* ){9}                              # deep brackets
    """,
    re.VERBOSE,
)


def same_mathematics(stated: str, expected: str, tolerance: float = 0.0) -> bool:
    """Whether two cleaned answers mean the same. Running out of time counts as no."""
    pair = _as_latex(stated), _as_latex(expected)
    if any(formula.startswith(("(", "[")) for formula in pair):
        pair = _as_interval(pair[0]), _as_interval(pair[1])
    if not any(map(MATHEMATICS.search, pair)) or any(map(_has_words, pair)):
        return False
    if pair[0].replace(" ", "") == pair[1].replace(" ", ""):
        return True
    if BOMB.search(pair[0]):
        return False
    try:
        verdict = _worker.ask(*pair, tolerance, seconds=TIME_LIMIT)
    except StartError as error:
        raise UserError(
            f"Comparing LaTeX answers needs math-verify, which did not load ({error}). "
            "Install it with: pip install math-verify==0.9.0"
        ) from error
    if verdict is None:
        log.warning(
            f"Comparing {stated!r:.60} with {expected!r:.60} took too long, so it counts as wrong."
        )
    return bool(verdict)


def _as_interval(formula: str) -> str:
    """`2 < x \\le 7` as `(2, 7]`, and `x > 2` as `(2, \\infty)`. Anything else stays as it is."""
    parts = [part.strip() for part in re.split(r"(<|>|\\[lg]eq?(?![a-z]))", formula)]
    signs = parts[1::2]
    if signs and all(sign[:2] in (">", r"\g") for sign in signs):
        parts.reverse()
    elif not signs or any(sign[:2] in (">", r"\g") for sign in signs):
        return formula
    if len(parts) == 3:
        is_first = re.fullmatch("[a-zA-Z]", parts[0])
        parts = [r"-\infty", "<", *parts] if is_first else [*parts, "<", r"\infty"]
    if len(parts) != 5 or not re.fullmatch("[a-zA-Z]", parts[2]):
        return formula
    opening, closing = "(" if parts[1] in "<>" else "[", ")" if parts[3] in "<>" else "]"
    return f"{opening}{parts[0]}, {parts[4]}{closing}"


def _has_words(formula: str) -> bool:
    return bool(NOT_A_FORMULA.search(re.sub(r"\\(?:begin|end)\{\w+\}", "", formula)))


def _as_latex(text: str) -> str:
    """Turn typed mathematics, such as `2*sqrt(3)` or `√2`, into the LaTeX that the parser reads."""
    for symbol, command in SYMBOLS.items():
        text = text.replace(symbol, command)
    text = re.sub(rf"(?<![\\a-zA-Z])({FUNCTIONS})(?![a-zA-Z])", r"\\\1", text)
    text = re.sub(r"(\\sqrt|\^) ?(?:\(([^()]*)\)|(\d+))", r"\1{\2\3}", text)
    text = re.sub(r"\\frac ?(\\pi|\w) ?(\w)(?![a-z])", r"\\frac{\1}{\2}", text)
    text = re.sub(r"(?<![\w^}])(\d+) (\d+)/(\d+)", r"(\1+\2/\3)", text)  # a mixed number
    text = re.sub(r"(?<=[\d}])\s*(?:≈|\\approx) ?[\d.]+$", "", text)  # the exact form counts
    text = re.sub(r" (?:(?:square|cubic) )?(?:units?|[cmk]m|meters|inches|feet|degrees)$", "", text)
    return re.sub(r",? and ", ", ", text)
