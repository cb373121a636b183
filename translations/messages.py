"""Find the prose in a page or a diagram. Each piece is one message of a catalogue."""

import re
from collections.abc import Callable

import regex

Translate = Callable[[str], str]

FENCE = r"^ *```.*\n(?:.*\n)*? *```$"
BLOCK = re.compile(rf"{FENCE}|^.*\S.*(?:\n(?! *```).*\S.*)*", re.M)
CODE = re.compile(r"(`+)(?:(?!\1).)+\1|<code>.*?</code>", re.S)
FORMULA = re.compile(r"\$\$.+?\$\$|(?<!\\)\$[^$]+\$", re.S)
WORDS_IN_FORMULA = re.compile(r"\\text\{([^{}]*)\}")
COMMENT = re.compile(r"(?:^| +)# (.*)", re.M)
TAG = re.compile(r"</?\w+[^<>]*>")
LABEL = regex.compile(r'(?<=label=")(?:[^"\\]|\\.)*(?=")|(?<=label=)(<(?:[^<>]|(?1))*>)')
CELL = re.compile(r"(<td[^<>]*>)(.*?)(?=</td>)", re.S)


def is_fence(block: str) -> bool:
    return block.lstrip().startswith("```")


def has_prose(block: str) -> bool:
    if is_fence(block):
        words = " ".join(COMMENT.findall(block))
    else:
        plain = TAG.sub("", CODE.sub("", block))
        words = FORMULA.sub(lambda found: " ".join(WORDS_IN_FORMULA.findall(found[0])), plain)
    return bool(re.search("[A-Za-z]{2}", words))


def translate_page(markdown: str, translate: Translate) -> str:
    """Paragraph by paragraph. A list or a table is one paragraph."""
    return BLOCK.sub(lambda found: _if_prose(found[0], translate), markdown)


def translate_diagram(graph: str, translate: Translate) -> str:
    """Label by label, and cell by cell where a label is a table."""

    def label(found: regex.Match) -> str:
        if not found[1]:
            return _if_prose(found[0], translate)
        if "<td" in found[0]:
            return CELL.sub(lambda cell: cell[1] + _if_prose(cell[2], translate), found[0])
        return f"<{_if_prose(found[0][1:-1], translate)}>"

    return LABEL.sub(label, graph)


def _if_prose(text: str, translate: Translate) -> str:
    return translate(text) if has_prose(text) else text
