"""Logs of one JSON object a line, each with a `step`."""

import functools
import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.runs.shapes import Shape, Step, check
from agentrl_lab.utils.log import log

Row = dict[str, Any]


def as_bytes(rows: Iterable[Row]) -> bytes:
    """A value that JSON lacks, such as a date in a task's `info`, is stored as text."""
    text = "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in rows)
    # Half of a character has no UTF-8 form, and its escape with a backslash is also JSON's.
    return text.encode("utf-8", errors="backslashreplace")


def append(path: Path, rows: Iterable[Row]) -> None:
    with path.open("ab") as file:
        file.write(as_bytes(rows))


def rows(path: Path, shape: type[Shape] = Step) -> Iterator[Row]:
    """Every whole row. A last line that a crash has torn is left out, with a note."""
    return (row for row, _ in _rows_and_ends(path, shape))


def keep_while(path: Path, wanted: Callable[[Row], bool]) -> None:
    """Cut a log off at its first unwanted row. Cutting is one step, and needs no free space."""
    size = 0
    for row, end in _rows_and_ends(path, Step):
        if not wanted(row):
            break
        size = end
    with path.open("a+b") as file:
        file.truncate(size)
        file.seek(max(0, size - 1))
        if size and file.read(1) != b"\n":
            file.write(b"\n")


def _rows_and_ends(path: Path, shape: type[Shape]) -> Iterator[tuple[Row, int]]:
    if not path.exists():
        return
    with path.open("rb") as file:
        for number, line in enumerate(file, start=1):
            if not line.strip():
                continue
            where = f"{path}, line {number}"
            try:
                row = json.loads(line.decode("utf-8-sig"))
            except (ValueError, RecursionError) as error:
                if b"\n" in line or b"\r" in line:
                    raise UserError(f"{where} is damaged: {error}") from error
                _note_torn(where)
                return
            check(row, shape, where)
            yield row, file.tell()


@functools.cache  # once is enough, however often the log is read
def _note_torn(where: str) -> None:
    log.warning(f"{where} was only partly written, and is left out.")
