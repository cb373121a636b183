"""Data sets that a function generates, by the name and kind that a config asks for."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agentrl_lab.data.rows import Row

HELD_OUT_ROWS = 2000


@dataclass(frozen=True)
class GeneratedSet:
    generate: Callable[..., Sequence[Row]]
    training_rows: int
    judge: str | None

    def rows(self, *, held_out: bool) -> list[Row]:
        count = HELD_OUT_ROWS if held_out else self.training_rows
        return list(self.generate(count, held_out=held_out))


GENERATED: dict[tuple[str, str], GeneratedSet] = {}


def register_data(
    name: str,
    generate: Callable[..., Sequence[Row]],
    *,
    kind: str = "prompts",
    training_rows: int = 4000,
    judge: str | None = None,
) -> None:
    """Let `data.train` name a generated set.

    Args:
        generate: `generate(count, held_out=...)` gives the rows of one side, the same every time.
        kind: `prompts` for tasks, `sft` for conversations or `preferences` for pairs.
        judge: a registered reward that knows a reply's true quality.
    """
    GENERATED[name, kind] = GeneratedSet(generate, training_rows, judge)
