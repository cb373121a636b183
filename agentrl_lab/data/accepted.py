"""The answers that a ground truth accepts, where a row gives several."""

import functools
import re
from typing import Any

from agentrl_lab.data.values import unpack

# Where Search-R1, SQuAD and TriviaQA keep them within an object.
KEYS = ("target", "text", "value", "aliases")
# NumPy prints a list with no commas, and Python would read that as one joined text.
NUMPY_GAP = re.compile(r"""(?<=['"])\s+(?=['"])""")


@functools.lru_cache(maxsize=4096)
def accepted_answers(truth: str) -> tuple[str, ...]:
    """Each text of a list is right by itself. A list of numbers is one answer, such as a point."""
    is_numpys = truth.startswith("[") and not re.search(r"""['"],\s*['"]""", truth)
    value = unpack(NUMPY_GAP.sub(", ", truth) if is_numpys else truth)
    if isinstance(value, dict) and (inner := [value[key] for key in KEYS if key in value]):
        value = [item for each in inner for item in (each if isinstance(each, list) else [each])]
        value = [str(item) if isinstance(item, int | float) else item for item in value]
    elif not value:
        return (truth,) if truth else ()
    texts: list[Any] = [*map(_text, value)] if isinstance(value, list) else [None]
    if not all(isinstance(text, str) for text in texts):
        return (truth,)
    answers = tuple(dict.fromkeys(text.strip() for text in texts if text.strip()))
    if len(answers) > 1 and all(re.fullmatch("[A-J]", answer) for answer in answers):
        return (", ".join(answers),)  # all the options that must be chosen
    return answers


def _text(item: Any) -> Any:
    return item.get("text") if isinstance(item, dict) else item
