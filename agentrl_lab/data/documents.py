"""A user's text files, as passages that are short enough to put into a model's context."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import regex
from markdown_it import MarkdownIt

from agentrl_lab.data.files import decode, read_bytes
from agentrl_lab.data.limits import check_file_size
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.tools.search import UNSPACED

SUFFIXES = (".txt", ".md", ".markdown", ".rst")
FRONT_MATTER = re.compile(r"\A---\n(\w[\w-]*:.*?\n)---\n", re.DOTALL)
UNSPACED_WORD = regex.compile(rf"(?:{UNSPACED}\p{{M}}*){{1,2}}\p{{P}}*(?=\S)")


@dataclass(frozen=True)
class Section:
    """A part of a document. `origin` names its file and headings, if it has any."""

    text: str
    origin: str = ""

    def passages(self, most_words: int, overlap: int) -> list[str]:
        """Each begins with its origin. Where a script has no spaces, two characters are a word."""
        spaced = UNSPACED_WORD.sub(lambda word: f"{word[0]}\0 ", self.text)
        label = f"[{self.origin}] " if self.origin else ""
        found = split_passages(spaced, most_words, overlap)
        return [label + re.sub("\0 ?", "", passage) for passage in found]


@exercise("v0_5")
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
    passages = []
    for words in filter(None, map(str.split, re.split(r"\n\s*\n", text))):
        for start in range(0, max(1, len(words) - overlap), most_words - overlap):
            passages.append(" ".join(words[start : start + most_words]))
    return passages


def read_documents(path: Path) -> list[Section]:
    """The sections of one file, or of each text file in a folder and the folders within it."""
    found = sorted(path.rglob("*")) if path.is_dir() else []
    files = [
        file
        for file in found
        if file.is_file()
        and file.suffix.lower() in SUFFIXES
        and not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if path.is_dir() and not files:
        raise UserError(f"{path} holds no file that ends in {', '.join(SUFFIXES)}.")
    if path.is_file() and path.suffix.lower() not in SUFFIXES:
        raise UserError(f"{path.name} is not a {', '.join(SUFFIXES)} file. Save its text as one.")
    check_file_size(sum(file.stat().st_size for file in files), str(path))
    sections: list[Section] = []
    for file in files or [path]:
        text = decode(read_bytes(file), str(file))
        name = file.relative_to(path).as_posix() if files else file.name
        is_plain = file.suffix.lower() == ".txt"
        sections += [Section(text, name)] if is_plain else _under_headings(text, name)
    return sections


def _under_headings(text: str, name: str) -> Iterator[Section]:
    """Markdown's underlined headings are also those of reStructuredText."""
    text = FRONT_MATTER.sub(r"\1\n", text)
    lines, tokens = text.split("\n"), MarkdownIt().disable("inline").parse(text)
    headings: dict[int, str] = {}  # by level
    start = 0
    found = [
        (int(token.tag[1]), " ".join(tokens[n + 1].content.split()), token.map)
        for n, token in enumerate(tokens)
        if token.type == "heading_open" and token.map
    ]
    for level, title, (first, after) in [*found, (0, "", [len(lines), 0])]:
        body = "\n".join(lines[start:first])
        if not body.strip() and level <= max(headings, default=-1):
            body = headings[max(headings)]  # no passage below would carry this heading
        yield Section(body, " > ".join([name, *headings.values()]))
        headings = {above: each for above, each in headings.items() if above < level}
        headings[level], start = title, after
