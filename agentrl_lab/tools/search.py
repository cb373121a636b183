"""Keyword search with BM25, which ranks a passage by the query's rare words that it contains."""

import itertools
import logging
import re
import unicodedata
from collections.abc import Sequence

import regex

from agentrl_lab.tools.definition import Tool

NOTHING_FOUND = "No passage has any of these words."
# These scripts put no spaces between words, or in Korean, between a noun and its particle.
_SCRIPTS = "Han Hiragana Katakana Hangul Thai Lao Khmer Myanmar".split()
UNSPACED = "[ー" + "".join(rf"\p{{{script}}}" for script in _SCRIPTS) + "]"
# A mark, \p{M}, belongs to its letter. Hindi writes most vowels as marks.
_RUN = regex.compile(rf"(?V1)([{UNSPACED}&&\w]+)|[\w--{UNSPACED}]+")
_ASCII_WORD = re.compile("[a-z0-9]+")
_CHARACTER = regex.compile(r".\p{M}*")
# Those that people leave out when they type.
_ACCENTS = regex.compile(r"(?<=[\p{Latin}\p{Greek}\p{Arabic}\p{Hebrew}])\p{M}+|\p{Cf}")


def words(text: str) -> list[str]:
    """Without case, accents or punctuation. In an unspaced script, each character is a word."""
    return [word for run in _runs(text) for word in run]


def terms(text: str) -> list[str]:
    """What is indexed: the words, and pairs of characters, which are nearer to real words."""
    if text.isascii():  # which has no pairs
        return _ASCII_WORD.findall(text.lower())
    runs = _runs(text)
    return [term for run in runs for term in (*run, *map("".join, itertools.pairwise(run)))]


def _runs(text: str) -> list[list[str]]:
    if not text.isascii():
        text = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text)))
    found = _RUN.finditer(text.casefold().replace("_", " "))
    return [_CHARACTER.findall(run[0]) if run[1] else [run[0]] for run in found]


class Index:
    """Passages to search. At least one must hold a word."""

    def __init__(self, passages: Sequence[str]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # it sets itself to DEBUG
        self.passages, self._bm25 = passages, bm25s.BM25()
        self._bm25.index([terms(passage) for passage in passages], show_progress=False)

    def search(self, query: str, count: int) -> list[str]:
        """The best passages that share a word with the query. Equal ones keep their order."""
        if not (wanted := terms(query)):
            return []
        scores = self._bm25.get_scores(wanted)
        return [self.passages[n] for n in (-scores).argsort(kind="stable")[:count] if scores[n] > 0]

    def as_tool(self, count: int) -> Tool:
        async def search(query: str) -> str:
            """Search the documents by keywords, and return the best passages."""
            return "\n".join(self.search(query, count)) or NOTHING_FOUND

        return Tool(search)
