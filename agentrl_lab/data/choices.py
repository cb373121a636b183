"""Multiple-choice rows: the options as lettered lines, and the answer as a letter."""

import re
from collections.abc import Callable, Sequence
from string import ascii_uppercase as LETTERS
from typing import Any

from agentrl_lab.data.values import as_text, is_blank, unpack
from agentrl_lab.errors import UserError
from agentrl_lab.utils.log import log

Options = dict[str, str]  # from the file's own label for an option to its text
# A column or key that holds one option, such as `A`, `Option 2` or MedMCQA's `opc`.
OPTION_NAME = re.compile(r"(?i)(?:op(?=\D)|option|choice|选项|(?=[a-j]))[ _]?([a-j\d])")
OWN_LABEL = re.compile(r"\s*\(?([A-Za-z]) ?[).:．、]\s*")


def read_options(value: Any) -> Options:
    """The options in a cell, in any of the common layouts. Empty if it holds something else."""
    value = unpack(value)
    if isinstance(value, str):  # as in "a ) 38 , b ) 27"
        labels = list(re.finditer(r"(?:^|[\s,;]+)\(?([A-Ja-j]) ?[).:．]", value))
        value = [
            value[a.start(1) : b]
            for a, b in zip(labels, [*(m.start() for m in labels[1:]), None], strict=False)
        ]
        if not _are_lettered(value):
            return {}
    if isinstance(value, dict) and {"text", "label"} <= value.keys():
        value = [
            {"label": a, "text": b} for a, b in zip(value["label"], value["text"], strict=False)
        ]
    if isinstance(value, dict):
        named = {key: OPTION_NAME.fullmatch(str(key)) for key in value}
        pairs = [(match[1].upper(), value[key]) for key, match in named.items() if match]
        pairs = (
            sorted(pair for pair in pairs if not is_blank(pair[1])) if all(named.values()) else []
        )
    elif not isinstance(value, list | tuple):
        return {}
    elif all(isinstance(item, dict) and {"text", "label"} <= item.keys() for item in value):
        pairs = [(str(item["label"]), item["text"]) for item in value]
    else:
        texts = (
            [OWN_LABEL.sub("", item, count=1) for item in value] if _are_lettered(value) else value
        )
        pairs = list(zip(LETTERS, texts, strict=False))
    is_plain = not any(isinstance(text, list | dict) for _, text in pairs)
    fits = is_plain and len(pairs) >= 2 and len(value) <= len(LETTERS)
    return {label: as_text(text).strip() for label, text in pairs} if fits else {}


def _are_lettered(items: Sequence[Any]) -> bool:
    labels = [OWN_LABEL.match(item) if isinstance(item, str) else None for item in items]
    return "".join(label[1].upper() if label else "?" for label in labels) == LETTERS[: len(items)]


def with_options(question: str, options: Options) -> str:
    lines = [f"{letter}. {text}" for letter, text in zip(LETTERS, options.values(), strict=False)]
    listed = (rf"\b{line[0]}\W{{1,4}}{re.escape(line[3:])}" for line in lines)
    is_shown = all(re.search(pattern, question) for pattern in listed)
    return question if is_shown else "\n".join([question, *lines])


def as_letters(rows: Sequence[tuple[Options, Any]]) -> list[Any]:
    """Each row's answer as a letter. It may be an option's label, its text or its number.

    That is settled once for the whole file, since a single `2` could be any of the three.
    """
    asked = [(options, answer) for options, answer in rows if options and not is_blank(answer)]
    if not asked or any(isinstance(answer, list | dict) for _, answer in asked):
        return [answer for _, answer in rows]
    ways: dict[str, Callable[[Options], list[str]]] = {
        "its label": lambda options: [label.upper() for label in options],
        "its letter": lambda options: list(LETTERS[: len(options)]),
        "its text": lambda options: [text.upper() for text in options.values()],
        "its number, counting from 0": lambda options: [str(n) for n in range(len(options))],
        "its number, counting from 1": lambda options: [str(n + 1) for n in range(len(options))],
    }

    def letter(way: str, options: Options, answer: Any) -> str | None:
        names, given = ways[way](options), as_text(answer).strip().upper()
        bare = named[1] if (named := OPTION_NAME.fullmatch(given)) else given.strip("().")
        found = next((name for name in (given, bare.removesuffix(".0")) if name in names), None)
        return None if found is None else LETTERS[names.index(found)]

    readings = {way: [letter(way, *row) for row in asked] for way in ways}
    if not (fitting := [way for way, letters in readings.items() if all(letters)]):
        nearest = max(readings.values(), key=lambda letters: sum(map(bool, letters)))
        if not any(nearest):  # worked answers, perhaps, which are left as they are
            return [answer for _, answer in rows]
        options, answer = asked[nearest.index(None)]
        raise UserError(
            f"the answer {answer!r:.40} names none of its options, "
            f"{list(options.values())!r:.100}, "
            "in the way that the other answers do."
        )
    if "its text" in fitting[:-1] and all(isinstance(answer, int) for _, answer in asked):
        fitting.append(fitting.pop(fitting.index("its text")))  # an integer is usually an index
    way, *others = fitting
    rivals = [each for each in others if readings[each] != readings[way]]
    if way == "its label":  # which is in doubt only where labels and texts are both numbers
        rivals = [each for each in rivals if each == "its text" and "A" not in asked[0][0]]
    if rivals:
        log.info(
            f"Each answer is read as naming an option by {way}. "
            f"It could also be by {rivals[0]}. If so, write the answers as letters."
        )
    return [letter(way, *row) if row[0] and not is_blank(row[1]) else row[1] for row in rows]
