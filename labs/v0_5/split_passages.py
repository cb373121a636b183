"""Exercise split_passages, from notebooks/v0_5_5_search.ipynb.

Check it:  pytest labs/v0_5 -k split_passages
Stuck?     agentrl-lab hint split_passages
"""

import re


def split_passages(text: str, most_words: int, overlap: int) -> list[str]:
    """Cut a document into passages for a search index.

    A line that is empty, or holds only white space, ends a paragraph. No passage crosses that end.
    A paragraph of up to `most_words` words is one passage. A longer one is cut into windows of
    `most_words` words, and each window starts with the last `overlap` words of the one before. So
    any `overlap + 1` words in a row are whole in some window. The first window that reaches the
    paragraph's end is its last, and may be shorter.

    Args:
        text: its lines end in "\\n". Any white space separates words.
        overlap: from 0 to `most_words - 1`.

    Returns:
        The passages in order, each with single spaces between its words. None is empty.
    """
    raise NotImplementedError  # Replace this line with your code.
