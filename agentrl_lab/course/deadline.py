"""Stop a learner's function that does not return, on any system and with no signal."""

import ctypes
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

LOOK_EVERY = 0.1  # seconds


class TookTooLong(BaseException):
    """Not an Exception, so that `except Exception` in the function does not swallow it."""


@contextmanager
def deadline(seconds: float, file: Path) -> Iterator[None]:
    """Raise `TookTooLong` in the block once it has spent this long in calls to code in `file`."""
    thread, over = threading.get_ident(), threading.Event()

    def watch() -> None:
        spent = 0.0
        while not over.wait(LOOK_EVERY):
            if _is_running(thread, str(file)) and (spent := spent + LOOK_EVERY) > seconds:
                error = ctypes.py_object(TookTooLong)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), error)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        over.set()
        watcher.join()


def _is_running(thread: int, file: str) -> bool:
    for frame, _ in traceback.walk_stack(sys._current_frames()[thread]):
        if (name := frame.f_code.co_filename) == file:
            return True
        # A first import can take many seconds, and a person in the debugger may take longer.
        if name.startswith("<frozen importlib") or name.endswith("bdb.py"):
            break
    return False
