"""The library's notes and warnings. To have them elsewhere, replace the handler of `log`."""

import logging
import sys
import threading
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

SLOW_AFTER = 60.0  # seconds


class _Printer(logging.Handler):
    notes_to_stdout = False  # which may be a pipe full of rows or JSON

    def emit(self, record: logging.LogRecord) -> None:
        is_note = record.levelno < logging.WARNING
        stream = sys.stdout if is_note and self.notes_to_stdout else sys.stderr
        tqdm.write(printable(("" if is_note else "Warning: ") + record.getMessage()), stream)
        stream.flush()


log = logging.getLogger("agentrl_lab")
log.addHandler(_printer := _Printer())
log.setLevel(logging.INFO)
log.propagate = False


@contextmanager
def notes(*, quiet: bool = False, to_stdout: bool = False) -> Iterator[None]:
    """Within the block, hide notes and progress or send notes to stdout. Warnings always show."""
    level, earlier = log.level, _printer.notes_to_stdout
    log.setLevel(max(level, logging.WARNING) if quiet else level)
    _printer.notes_to_stdout = to_stdout
    try:
        yield
    finally:
        log.setLevel(level)
        _printer.notes_to_stdout = earlier


@contextmanager
def warning_if_slow(text: str) -> Iterator[None]:
    """Around a user's code, so that a hang is not met with silence."""
    timer = threading.Timer(SLOW_AFTER, log.warning, [text])
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey rather than show."""
    return "".join(
        repr(c)[1:-1] if unicodedata.category(c) == "Cc" and c not in "\n\t" else c for c in text
    )
