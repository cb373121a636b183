"""A `print` for the learner's files, which training may call many thousands of times."""

import builtins
from typing import Any

SHOWN = 20


class LimitedPrint:
    def __init__(self) -> None:
        self.count = 0

    def __call__(self, *values: object, **options: Any) -> None:
        to_screen = options.get("file") is None
        self.count += to_screen
        if self.count <= SHOWN or not to_screen:
            builtins.print(*values, **options)

    def report(self) -> None:
        """Say how many were left out, and start counting again."""
        hidden, self.count = self.count - SHOWN, 0
        if hidden > 0:
            print(f"[Your code printed {hidden:,} more times. Only the first {SHOWN} are shown.]")


limited_print = LimitedPrint()
