"""Answers that are neither plain numbers nor formulas: lettered choices, and other bases."""

import re

from agentrl_lab.rewards.chinese import in_english

CHOICE = re.compile(
    r"(?i:(?:option|choice|letter) )?"
    r"(?:\((?P<bracketed>[A-Ja-j])\)|(?P<upper>[A-J])\b|(?P<lower>[a-j])(?=\)|$))"
)
# What may follow the letter: the option's own text, or a reason. "A stone sinks" names no option.
GOES_ON = re.compile(
    r"$|[).:,;]|\s*[-–—(]| (?:because|since|as|which|is (?:the )?(?:correct|right))\b| \d"
)
REASON = re.compile(r"\b(?:because|since)\b.*")
ANOTHER = re.compile(
    r"(?<![\w'])[A-J][).:]|^[.:)] ?[A-J]$"
    r"|(?:\b(?:or|and|to)|[,/&+]) ?(?:option )?\(?[A-J]\b(?! [a-z])"
)
DOUBT = re.compile(
    r"\?|\b(?:maybe|perhaps|possibly|unless|is (?:not|wrong|incorrect))\b|\bor\W*$", re.IGNORECASE
)
IN_A_BASE = re.compile(
    r"\(?([0-9A-Za-z.]+?) ?\)? ?(?:_ ?\{? ?(\d+) ?\}?|\(?(?:in )?base[ -](\d+)\)?)"
)


def stated_choice(text: str) -> str | None:
    """The one option that cleaned text names, as a capital letter."""
    text = re.sub(r"^word |(?<=^[A-J]) word", " ", in_english(text)).strip()
    if not (choice := CHOICE.match(text)):
        return None
    rest = text[choice.end() :]
    if not (
        choice["bracketed"]
        or GOES_ON.match(" ".join(["", *rest.split()]) if rest[:1] == " " else rest)
    ):
        return None
    if (
        ANOTHER.search(REASON.sub("", rest))
        or re.search(r"\bor\W+[A-J]\b", rest)
        or DOUBT.search(rest)
    ):
        return None
    return str(choice[choice.lastgroup or 0]).upper()


def in_a_base(text: str) -> tuple[str, int] | None:
    """The digits and the base of a number such as `1011_2` or `52 (base 8)`."""
    if not (match := IN_A_BASE.fullmatch(text)):
        return None
    digits, base = match[1].upper(), int((match[2] or match[3])[:3])
    # x_2 is a variable, since base 2 has no digit x.
    is_number = 2 <= base <= 36 and all(int(digit, 36) < base for digit in digits.replace(".", ""))
    return (digits, base) if is_number else None
