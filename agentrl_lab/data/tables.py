"""CSV and TSV as spreadsheets and people save them. Every cell stays text: 007 is not 7.

`csv.Sniffer` guesses the delimiter from how often characters occur, which prose full of commas
defeats. We know which column names to expect, so we look for the line and the delimiter that
produce them. That steps over a title as well.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice

from agentrl_lab.data.columns import plain_name
from agentrl_lab.data.records import Record, Tally
from agentrl_lab.errors import UserError

DELIMITERS = ",;\t|"
TOTAL = re.compile(r"(?i)(?:(?:grand |sub)?totals?|[合总小] ?计)[:：]?")
HEADER_WITHIN = 30  # lines
LONGEST_CELL = 2**31 - 1  # the default, 131,072 characters, is less than a long transcript


def table_records(text: str, name: str, expected: Collection[str], tally: Tally) -> list[Record]:
    """The rows under the header, keyed by its names."""
    if not text.strip():
        return []
    csv.field_size_limit(LONGEST_CELL)
    lines = io.StringIO(text).readlines()  # `splitlines` would also split at Unicode separators
    delimiters = "\t" + DELIMITERS if ".tsv" in name.lower() else DELIMITERS
    delimiter, start = find_header(lines, delimiters, expected)
    for number in range(1, start + 1):
        tally.add("skipped above the header", f"{name}, line {number}")

    try:
        rows = list(split_rows(lines, start, name, delimiter, quoted=True))
    except UserError:
        if delimiter != "\t":
            raise
        # Many programs write TSV with no quoting at all, so a cell may just begin with a quote.
        rows = list(split_rows(lines, start, name, delimiter, quoted=False))
        for cells, source in rows:
            if any(cell.startswith('"') for cell in cells):
                tally.add("read with quotation marks as ordinary text", source)

    header = column_names(*rows[0])
    records = []
    for cells, source in rows[1:]:
        if cells == rows[0][0]:
            tally.add("skipped as a repeat of the header", source)
        elif any(cells[len(header) :]):
            raise UserError(
                f"{source}: {len(cells)} cells, but the header names {len(header)}."
                f" Put double quotes around any text that contains {delimiter!r}."
            )
        else:
            records.append(Record(dict(zip(header, cells, strict=False)), source, delimiter == ";"))
    filled = [record for record in records if any(record.values.values())]
    if len(filled) > 1 and TOTAL.fullmatch(next(filter(None, filled[-1].values.values()))):
        tally.add("skipped as the table's total", filled[-1].source)
        records.remove(filled[-1])
    return records


def find_header(lines: list[str], delimiters: str, expected: Collection[str]) -> tuple[str, int]:
    """The delimiter, and the index of the header's line."""
    top = {
        (delimiter, index): next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        for index, line in enumerate(lines[:HEADER_WITHIN])
        for delimiter in delimiters
    }
    names = {plain_name(name) for name in expected}
    known = {place: len(names & set(map(plain_name, cells))) for place, cells in top.items()}
    best = max(known, key=lambda place: known[place])  # the earliest, in a tie
    if known[best]:
        return best

    # No familiar name, so go by shape: the first line that is as wide as most lines are.
    shapes = Counter(
        (delimiter, len(cells))
        for delimiter in delimiters
        for cells in islice(csv.reader(lines, delimiter=delimiter), HEADER_WITHIN)
        if len(cells) > 1
    )
    for (delimiter, index), cells in top.items():
        count = shapes[delimiter, len(cells)]
        # One line with a semicolon in it does not turn a single column into a table.
        if count > 1 and count == max(shapes.values()) and sum(map(bool, cells)) > 1:
            return delimiter, index
    return delimiters[0], next(index for index, line in enumerate(lines) if line.strip())


def split_rows(
    lines: list[str], start: int, name: str, delimiter: str, *, quoted: bool
) -> Iterator[tuple[list[str], str]]:
    """The cells of each row from `start` on, with the line that the row begins on."""
    reader = csv.reader(
        lines[start:],
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,  # or an unclosed quote would swallow the rest of the file
    )
    source = f"{name}, line {start + 1}"
    try:
        for cells in reader:
            # Spaces around one line are padding. In several lines they may be code's indentation.
            yield [cell if "\n" in cell else cell.strip() for cell in cells], source
            source = f"{name}, line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise UserError(
            f"{source}: a quoted cell does not end properly ({error}). Close it right before the"
            ' delimiter, and write a quotation mark inside it as "".'
        ) from error


def column_names(cells: list[str], source: str) -> list[str]:
    """The header up to its last name. An unnamed column, such as pandas' index, gets a number."""
    width = max((number for number, cell in enumerate(cells, start=1) if cell), default=0)
    names = [cell or f"column {number}" for number, cell in enumerate(cells[:width], start=1)]
    for name, count in Counter(names).items():
        if count > 1:
            raise UserError(f"{source}: {count} columns are called '{name}'. Rename all but one.")
    return names
