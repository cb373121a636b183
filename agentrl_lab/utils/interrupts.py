"""Treat a request to terminate as Ctrl-C, and let either wait until the weights are whole.

Nothing depends on this. Where no signal arrives, a stopped run goes on from its last checkpoint.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Interrupts:
    def __init__(self) -> None:
        self._is_held = self._is_due = False

    @contextmanager
    def handled(self) -> Iterator[None]:
        """A handler that the calling program has set is left in place."""
        usual = signal.SIG_DFL, signal.default_int_handler
        earlier = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
        is_main = threading.current_thread() is threading.main_thread()
        taken = [number for number, handler in earlier.items() if is_main and handler in usual]
        for number in taken:
            signal.signal(number, self._arrive)
        try:
            yield
        finally:
            for number in taken:
                signal.signal(number, earlier[number])

    def hold(self) -> None:
        """Make the next interrupt wait for `release`. A second one does not wait."""
        self._is_held = True

    def release(self) -> None:
        is_due, self._is_held, self._is_due = self._is_due, False, False
        if is_due:
            raise KeyboardInterrupt

    def _arrive(self, *_: object) -> None:
        if not self._is_held or self._is_due:
            raise KeyboardInterrupt
        self._is_due = True
