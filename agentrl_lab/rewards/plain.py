"""Strip the formatting from an answer, and read it as an exact number."""

import functools
import re
import unicodedata
from fractions import Fraction

from agentrl_lab.rewards.chinese import in_english
from agentrl_lab.rewards.units import is_chinese_name, is_unit, words_after_number

# Applied in order. Each one changes how an answer is written, and never its value.
REWRITES = [
    (r"[−–‐‑]", "-"),
    (r"[¼-¾⅐-⅞]", lambda m: " " + unicodedata.normalize("NFKC", m[0]).replace("⁄", "/")),
    (r"⁻?[⁰¹²³⁴-⁹]+", lambda m: f"^{{{unicodedata.normalize('NFKC', m[0]).replace('−', '-')}}}"),
    (r"[！-～]", lambda m: unicodedata.normalize("NFKC", m[0])),  # full-width forms
    (r"(?<=\d)(?:\\,|\\ |[\u00a0\u2009\u202f]|\{,\}|,\\! ?)(?=\d{3}(?!\d))", ","),
    (r"(?<![\w.])\d{1,3}(?:_\d{3})+(?!\w)", lambda m: m[0].replace("_", ",")),  # Calc-X's 1_000
    (r"</?(?:b|i|em|strong|code|p)>|</s>|<\|\w+\|>|```\w*\n|[`\u200b✅✔✓☑🎉\ufe0f]", ""),
    (r"(?<=[\w)])\*\*(?=\d+\b(?!\*\*))", "^"),  # Python's power, as opposed to bold type
    (r"\\(?:left|right|displaystyle|[bB]igg?)\b|\*\*|__", ""),
    (r"(?<!\\)\\[()\[\]!$]|\\(?:begin|end)\{(?:equation|align)\*?\}|[$€£¥₹]", ""),
    (r"(?<!\\)\\[,;: ]|\\q?quad\b|~", " "),
    (r"\\(?:text(?:bf|it|rm)?|math(?:rm|bf|it)|mbox|boxed|boldsymbol)\s?\{([^{}]*)\}", r" \1 "),
    (r"\^\s?\{?\\circ\}?|\\degree\b|°[CF]?", " "),
    (r"\\%", "%"),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\frac ?(\d)", r"\\frac{\1}"),
    (r"(\\frac\{[^{}]*\}) ?(\d)", r"\1{\2}"),
    (r"(?<![\w^}])(\d+) ?\\frac\{(\d+)\}\{(\d+)\}", r"\1 \2/\3"),
    (r"\s+", " "),
    (r"(?<=\w)[₀-₉]+", lambda m: f"_{{{unicodedata.normalize('NFKC', m[0])}}}"),
    (r"^[*_\"'“‘:• ]+|[*_\"'”’.,。 ]+$|(?<=[a-zA-Z]{2})!+$", ""),
    (r"^\{([^{},]*)\}$|^\(([A-Za-z]|[-\d./]+)\)$|^\[([-\d./]+)\]$", r"\1\2\3"),
    (r"^([^{}]*?)\"? ?\}$", r"\1"),  # the end of a JSON object
]
NUMBER = re.compile(
    r"""
    (?P<sign> [-+] \ ? | negative\  | minus\  )?
    (?: (?: (?P<whole> \d+ ) \  (?:and\ )? )? (?P<top> \d+ ) \ ?/\ ? (?P<bottom> -?\d+ )
      | \\frac \{ (?P<over> -?\d+ ) \} \{ (?P<under> -?\d+ ) \}
      | (?P<decimal> (?: [1-9]\d{0,2} (?: ,\d{3} )+ (?!\d) | \d+ ) (?: \.\d+ )? | \.\d+ )
        (?: (?: e | \ ?(?:\\times|\\cdot|[×x*])\ ?10\^\{? ) (?P<power> [-+]?\d{1,3} ) (?!\d) \}? )?
        (?: \ (?P<scale> thousand | million | billion | trillion | dozens? ) \b )? )
    """,
    re.VERBOSE,
)
SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
SCALES |= {"dozen": 12, "dozens": 12}
COUNTING = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty""".split()

# Before a number there may be words, and the working that led to it.
LEAD = re.compile(r"(?:[a-z][a-z ,.'’-]*[ :=])? ?(?:≈|\\approx)? ?")
WORKING = re.compile(r"[\d(][\d .,()]*(?:[-+*/×÷x]|\\times|\\cdot)(?:[^a-z=]|\\times|\\cdot)*= ?")
# After it there may be units and prose. These parts are dropped, since their digits are harmless.
ASIDES = re.compile(
    r"""
      \b (?: because | since ) \b .*
    | \( [\d .,]+ [-+*/×÷x] [-+*/×÷x\d .,=]+ \)
    | (?<=[a-z]{2}) \ (?: in | for | after | per | every ) \ (?:the\ |all\ )? [\d.,]+ \ [a-z]{2,}
    | \b (?: [cmk]?m | in | ft | yd | units? | s ) \ ? \^ \{?[23]\}?
    | \b (?: rounded\ )? to\ \d\ decimal\ places?
    """,
    re.VERBOSE,
)
# After a true number. A single letter is a variable, and 5 pm is not 5 am.
UNIT = re.compile(
    r"(?: (?![ap]\.?m\b|bc|ad\b)(?:[a-z][a-z./]+|[mgslhnjwv])(?: ?\^\{?[23]\}?)?){0,3}"
)
HEDGES = re.compile(
    r"""
    \b (?: or | nor | not | never | cannot | either | maybe | perhaps | possibly | unless | if
         | wrong | incorrect | except | least | most | between ) \b | n['’]t\b
    """,
    re.VERBOSE,
)
CHANGES_WHAT_FOLLOWS = re.compile(
    r"""
    \b (?: than | over | under | above | below | up\ to | step | case | twice | double | times
         | sqrt | sin | cos | log | ln
         | (?: half | third | quarter | root | square | cube | multiple | factor )\ of ) \ $
    """,
    re.VERBOSE,
)
CHANGES_THE_NUMBER = re.compile(
    r"""
      \d | [\\^√π∞±<>≤≥=+*] | ^(?: [a-z]\b | !| \.\.\. | … ) | ^\ [ikxyz]\b
    | \b (?: half | halves | thirds? | fourths? | fifths? | tenths? | hundred | thousand | million
         | billion | trillion | dozens? | squared$ | cubed | factorial | pi | sqrt | root
         | plus | minus ) \b
    | ^\ (?: and | to ) \ (?: one | two | three | four | five | six | seven | eight | nine | ten )$
    """,
    re.VERBOSE,
)


@functools.lru_cache(maxsize=1024)  # a group has one truth, and few distinct answers
def clean(text: str) -> str:
    """Remove the Markdown, LaTeX styling and currency signs that models put around an answer."""
    for pattern, replacement in REWRITES:
        text = re.sub(pattern, replacement, text)  # type: ignore[call-overload]
    return text.strip()


def exact_number(text: str) -> Fraction | None:
    """The value of cleaned text that is one number and, at most, a percent sign."""
    number = NUMBER.fullmatch(text.lower().removesuffix("%").strip())
    return _value(number) if number else None


def lone_number(text: str, in_prose: bool) -> Fraction | None:
    """The value of cleaned text that states one number, with its units or inside a sentence."""
    if is_chinese_name(text) or re.fullmatch(r"\d{3}0(?:'?s| ?年代)", text):  # or a decade
        return None
    text = in_english(text).lower()
    if text in COUNTING:
        return Fraction(COUNTING.index(text))
    if in_prose and (working := WORKING.search(text)) and LEAD.fullmatch(text, 0, working.start()):
        text = text[: working.start()] + text[working.end() :]
    number = NUMBER.search(text)
    if not number or (value := _value(number)) is None:
        return None
    before, after = text[: number.start()], text[number.end() :]
    if not in_prose and (before or len(after.split()) > 2):
        return None
    if not LEAD.fullmatch(before) or CHANGES_WHAT_FOLLOWS.search(before):
        return None

    # Saying the same value again, as in `1/2 (or 0.5)`, is no hedge.
    again = re.match(r"[a-z ,]*?(?:\((?:or )?|\bor |= ?)", after)
    if again and (echo := NUMBER.match(after, again.end())) and _value(echo) == value:
        after = after[echo.end() :]
    if re.search(r"\bor\b", after):  # even within an aside
        return None
    after = re.sub(
        r"^[mgsl]\b|(?:≈|\\approx) ?[\d.]+$", "", ASIDES.sub("", after)
    )  # 5m is 5 metres
    return None if HEDGES.search(f"{before} {after}") or CHANGES_THE_NUMBER.search(after) else value


def quantity(truth: str) -> Fraction | None:
    """The value of a cleaned truth that is one number, with or without a unit."""
    if (value := exact_number(truth)) is not None:
        return value
    text = in_english(truth).lower()
    number = NUMBER.match(text)
    has_unit = number and UNIT.fullmatch(text, number.end()) and is_unit(words_after_number(truth))
    return lone_number(text, in_prose=True) if has_unit else None


def _value(number: re.Match[str]) -> Fraction | None:
    if number["decimal"]:
        size = Fraction(number["decimal"].replace(",", "")) * SCALES.get(number["scale"], 1)
        size *= Fraction(10) ** int(number["power"] or 0)
    elif bottom := int(number["bottom"] or number["under"]):
        size = int(number["whole"] or 0) + Fraction(int(number["top"] or number["over"]), bottom)
    else:
        return None
    return -size if number["sign"] and "+" not in number["sign"] else size
