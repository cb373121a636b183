"""Progress on long work: a bar in a terminal, occasional lines in a log, nothing when quiet."""

import sys
import threading
import time
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

SECONDS_BETWEEN_LINES = 5.0

SLOW_AFTER = 60.0  # seconds

Update = Callable[[int, str], None]


_watchers: list[Callable[[int, int], None]] = []


def silent(text: str) -> None:
    """The `say` of a quiet run."""


def only_warnings(text: str) -> None:
    if text.startswith("Warning"):
        print(printable(text), file=sys.stderr, flush=True)


@contextmanager
def working(label: str, say: Callable[[str], None]) -> Iterator[None]:
    """Say what is being done, with a clock in a terminal and any counts from `advance_work`."""
    console, last_line = Console(stderr=True, force_jupyter=False), time.monotonic()
    say(label)
    hidden = say in (silent, only_warnings) or not console.is_interactive
    columns = TimeElapsedColumn(), "{task.description}"
    with Progress(*columns, console=console, transient=True, disable=hidden) as clock:
        task = clock.add_task("", total=None)

        def show(done: int, total: int) -> None:
            nonlocal last_line
            clock.update(task, description=f"{done}/{total}")
            if (
                hidden
                and done < total
                and time.monotonic() - last_line >= 6 * SECONDS_BETWEEN_LINES
            ):
                last_line = time.monotonic()
                say(f"{done}/{total}")

        _watchers.append(show)
        try:
            yield
        finally:
            _watchers.remove(show)


@contextmanager
def saying_if_slow(text: str) -> Iterator[None]:
    """Around a user's code, so that a hang is not met with silence."""
    note = f"Note, after {SLOW_AFTER:g} s: {text}"
    timer = threading.Timer(SLOW_AFTER, lambda: print(note, file=sys.stderr, flush=True))
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def advance_work(done: int, total: int) -> None:
    """Tell the enclosing `working`, if there is one, how far the work has come."""
    for show in _watchers[-1:]:
        show(done, total)


@contextmanager
def progress(label: str, total: int, *, quiet: bool = False) -> Iterator[Update]:
    """Yield `update(done, note)`, to be called as the work advances."""
    console = Console(stderr=True, force_jupyter=False)
    if quiet:
        yield lambda done, note: None
    elif console.is_interactive:
        columns = BarColumn(bar_width=16), "{task.completed}/{task.total}", TimeElapsedColumn()
        note_column = TextColumn("{task.fields[note]}", markup=False)
        with Progress(label, *columns, note_column, console=console) as bar:
            task = bar.add_task(label, total=total, note="")
            yield lambda done, note: bar.update(task, completed=done, note=note)
    else:
        last_line = time.monotonic()

        def update(done: int, note: str) -> None:
            nonlocal last_line
            if done == total or time.monotonic() - last_line >= SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                print(f"{label} {done}/{total}  {note}".rstrip(), flush=True)

        yield update


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey rather than show."""
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) == "Cc" and c not in "\n\t" else c for c in text
    )
