"""Progress on long work: a bar in a terminal, occasional lines in a log, nothing when quiet."""

import functools
import logging
import sys
from collections.abc import Iterable, Iterator
from types import SimpleNamespace
from typing import TypeVar

from tqdm import tqdm

from agentrl_lab.utils.log import log

LINE = "{desc} {n}/{total} [{elapsed}<{remaining}]{postfix}"
Item = TypeVar("Item")


def showing_progress(label: str, items: Iterable[Item]) -> Iterator[Item]:
    """For a loop within other work. Nothing shows unless it takes a while."""
    with progress(label, len(listed := list(items)), if_slow=True) as bar:
        for item in listed:
            yield item
            bar.update()


def progress(label: str, total: int, *, done: int = 0, if_slow: bool = False) -> tqdm:
    """With `if_slow`, for work within other work, it appears only after a while."""
    options = {"desc": label, "total": total, "initial": done, "leave": not if_slow, "miniters": 1}
    options["disable"] = not log.isEnabledFor(logging.INFO)
    if sys.stderr.isatty():
        return tqdm(delay=2 * if_slow, **options)

    @functools.lru_cache(maxsize=1)  # so that no line comes twice
    def write(line: str) -> None:
        log.info(line)

    lines = SimpleNamespace(write=lambda text: write(text.strip()) if text.strip() else None)
    wait = 30 if if_slow else 5  # seconds
    options |= {"mininterval": wait, "delay": wait * if_slow, "position": 0, "bar_format": LINE}
    return tqdm(file=lines, **options)
