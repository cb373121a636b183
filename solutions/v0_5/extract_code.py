"""Exercise extract_code, from notebooks/v0_5_7_code.ipynb.

Check it:  pytest labs/v0_5 -k extract_code
Stuck?     agentrl-lab hint extract_code
"""

import re


def extract_code(reply: str) -> str:
    """The program in a reply: its last fenced block, or the whole reply if it has none.

    A block opens with a line that starts with three backticks, perhaps before a word such as
    `python`. It closes at the next line that starts with three backticks, or else at the reply's
    end, since a reply may be cut short. Backticks elsewhere in a line are ordinary text.

    Returns:
        The code, without those two lines and without white space around it.
    """
    parts = re.split(r"^```.*$", reply, flags=re.MULTILINE)
    return (parts[1::2] or parts)[-1].strip()
