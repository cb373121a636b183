"""What a translation must keep of its original: formulas, numbers, links, code and layout."""

import re
from collections import Counter
from decimal import Decimal

from markdown_it import MarkdownIt

from translations.links import LINK
from translations.messages import CODE, COMMENT, FORMULA, WORDS_IN_FORMULA, is_fence

# Chinese counts in ten thousands, so 1.2 million must agree with 120 万.
UNITS = {"million": 10**6, "billion": 10**9, "万": 10**4, "亿": 10**8}
NUMBER = re.compile(rf"(−?)(\d+(?:,\d{{3}}(?!\d))*(?:\.\d+)?)(?: ?({'|'.join(UNITS)}))?(%?)")
LAYOUT = re.compile(r"^#+ |^ *(?:-|\d+\.) |\||</?(?:details|summary)>|!\[", re.M)


def differences(english: str, chinese: str, *, is_markdown: bool = True) -> list[str]:
    """Each is a sentence. There are none if the translation agrees with the English."""
    ours, theirs = _facts(english, is_markdown), _facts(chinese, is_markdown)
    found = [f"It lacks the {kind} {fact}" for kind, fact in (ours - theirs).elements()]
    found += [f"It adds the {kind} {fact}" for kind, fact in (theirs - ours).elements()]
    if is_markdown and _stray_stars(chinese) > _stray_stars(english):
        found.append("A * is shown as it is. Put punctuation outside the stars: **策略**（policy）")
    return found


def _facts(text: str, is_markdown: bool) -> Counter[tuple[str, str]]:
    facts: Counter[tuple[str, str]] = Counter()
    if is_fence(text):
        facts["code", COMMENT.sub("", text)] += 1
        text = "\n".join(COMMENT.findall(text))

    def take(kind: str, pattern: re.Pattern[str], rest: str) -> str:
        for found in pattern.finditer(rest):
            facts[kind, " ".join(WORDS_IN_FORMULA.sub(r"\\text{}", found[0]).split())] += 1
        return pattern.sub(" ", rest)

    text = take("code", CODE, text)
    if is_markdown:
        text = take("mark", LAYOUT, take("link", LINK, take("formula", FORMULA, text)))
    for sign, digits, unit, percent in NUMBER.findall(text):
        value = Decimal(digits.replace(",", "")) * UNITS.get(unit, 1)
        facts["number", f"{sign}{value.normalize():f}{percent}"] += 1
    return facts


def _stray_stars(markdown: str) -> int:
    """Markdown ends no emphasis between a bracket and a letter, and Chinese has no space there."""
    return MarkdownIt().render(FORMULA.sub("x", markdown)).count("*")
