"""Exercise was_retrieved, from notebooks/v0_5_5_search.ipynb.

Check it:  pytest labs/v0_5 -k was_retrieved
Stuck?     agentrl-lab hint was_retrieved
"""

from agentrl_lab.tools.search import words


def was_retrieved(answer: str, results: list[str]) -> bool:
    """Whether a search showed the answer. If so, a wrong reply is a failure of reading.

    The answer's words must stand next to each other, in order, in one result. `words(text)` gives
    a text's words without case or punctuation. A part of a word does not count, so "cat" is not in
    "location". An answer with no words is never retrieved.

    Args:
        results: the text of each search so far. Leave the list unchanged.
    """
    wanted = " ".join(words(answer))
    return bool(wanted) and any(f" {wanted} " in f" {' '.join(words(r))} " for r in results)
