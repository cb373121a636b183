"""Find the program in a model's reply."""

import builtins
import re
import textwrap
from collections.abc import Collection

from markdown_it import MarkdownIt

from agentrl_lab.exercise import exercise
from agentrl_lab.utils.python_text import global_names

# Models also put a fence at the end of a line of text or code, where Markdown does not see it.
LATE_FENCE = re.compile(r"(?<=[^\s`>]) {0,8}(```[\w+]{0,12}) {0,8}\r?$", re.MULTILINE)


@exercise("v0_5")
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


def find_program(reply: str, names: Collection[str], starter: str = "") -> list[str]:
    """The pieces of code to run, in order.

    The last block is often only an example of use. So this takes the last block that defines each
    of `names`, and the blocks that define what those use.

    Args:
        starter: the task's own code, which ends in an unfinished function. The reply may repeat
            that function, or give only its body.
    """
    blocks = code_blocks(reply)
    lacking, defined, taken = set(names), set[str](), dict[int, str]()
    read = [(n, found) for n, block in enumerate(blocks) if (found := global_names(_flush(block)))]
    while wanted := [(n, found) for n, found in read if found[0] & lacking]:
        # An example may import the function, or assign to its name.
        written = re.compile(rf"^ *(?:def|class) (?:{'|'.join(lacking)})\b", re.MULTILINE)
        number, (own, used) = ([w for w in wanted if written.search(blocks[w[0]])] or wanted)[-1]
        taken[number], defined = _flush(blocks[number]), defined | own
        lacking = (lacking | (used - vars(builtins).keys())) - defined
    if taken:
        return [*filter(global_names, [starter]), *(taken[number] for number in sorted(taken))]
    for block in blocks if starter else []:
        for body in block, textwrap.indent(_flush(block), "    "):
            if body.lstrip("\n")[:1].isspace() and global_names(whole := f"{starter}\n{body}"):
                return [whole]
    return [extract_code(reply)]


def code_blocks(reply: str) -> list[str]:
    """The text before any fence, which may be code, and then each block. Indentation is kept."""
    if "```" not in reply and "~~~" not in reply:
        return [reply]
    text = LATE_FENCE.sub(r"\n\1", reply)
    parser = MarkdownIt().disable(["code", "html_block", "inline"])
    fences = [token for token in parser.parse(text) if token.type == "fence" and token.map]
    start = next((fence.map[0] for fence in fences if fence.map), None)
    return ["\n".join(text.split("\n")[:start]), *(fence.content for fence in fences)]


def _flush(block: str) -> str:
    """With no indentation before its first line."""
    return block if block.lstrip("\n")[:1].strip() else textwrap.dedent(block)
