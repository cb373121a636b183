"""What every file format is parsed into, and the count of what is left out on the way."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from agentrl_lab.data.arrow import arrow_rows
from agentrl_lab.errors import UserError


@dataclass(frozen=True)
class Record:
    """One row under the user's own column names, and where it is in their file.

    `decimal_comma` marks a table with semicolons, as saved where 3,5 means three and a half.
    """

    values: dict[str, Any]
    source: str
    decimal_comma: bool = False


def python_records(rows: Iterable[Any], name: str = "the rows from Python") -> list[Record]:
    if hasattr(rows, "column_names") and hasattr(rows, "with_format"):  # a `datasets.Dataset`
        rows = arrow_rows(rows.with_format("arrow").iter(1000))
    records = []
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, Mapping):
            raise UserError(f"{name}, row {number}: a row must be a dict, not {row!r:.60}.")
        records.append(Record(dict(row), f"{name}, row {number}"))
    return records


class Tally:
    """Counts rows by what happened to them, so that a thousand skips make one line of output."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.first: dict[str, str] = {}
        self.remarks: list[str] = []  # about the source as a whole

    def add(self, event: str, source: str) -> None:
        """Count one row. The event completes the phrase "3 rows ..."."""
        self.counts[event] += 1
        self.first.setdefault(event, source)

    def lines(self) -> list[str]:
        """One sentence for each kind of event."""
        return self.remarks + [
            f"1 row {event} ({self.first[event]})."
            if count == 1
            else f"{count} rows {event} (first: {self.first[event]})."
            for event, count in self.counts.items()
        ]
