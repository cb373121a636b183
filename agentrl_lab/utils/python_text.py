"""Read Python source without running it."""

import ast
import symtable
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

UNREADABLE = SyntaxError, ValueError, MemoryError, RecursionError
# Episodes run on threads. In Python 3.11, two `ast.parse` calls at once can raise SystemError.
_parser = threading.Lock()


@contextmanager
def _parsing() -> Iterator[None]:
    with _parser, warnings.catch_warnings(action="ignore"):  # such as for "\d" in a string
        yield


def parse(source: str) -> ast.Module:
    with _parsing():
        return ast.parse(source)


def global_names(source: str) -> tuple[set[str], set[str]] | None:
    """The names that code defines, and those that it uses and lacks. None if it is not Python."""
    try:
        with _parsing():
            tables = [symtable.symtable(source, "<program>", "exec")]
    except UNREADABLE:
        return None
    own = {s.get_name() for s in tables[0].get_symbols() if s.is_assigned() or s.is_imported()}
    used = set()
    for table in tables:
        used |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
        tables += table.get_children()
    return own, used - own
