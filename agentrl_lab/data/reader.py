"""The one reader behind every trainer and `agentrl-lab data`.

    file or hub name -> records -> the user's `convert` -> choice of columns -> rows

A row that is malformed stops the reading with its file and line. A row that is well formed but
has nothing to teach, such as a pair of equal replies, is skipped and counted.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack, overload

from agentrl_lab.data.columns import (
    FIELDS,
    choose_columns,
    unused_columns,
    with_option_columns_joined,
)
from agentrl_lab.data.files import file_records
from agentrl_lab.data.hub import hub_records, match_hub_name
from agentrl_lab.data.layouts import (
    Fields,
    build_conversation,
    build_preference,
    build_task,
    with_lettered_answers,
)
from agentrl_lab.data.limits import check_row
from agentrl_lab.data.reasoning_gym import REASONING_GYM, gym_records
from agentrl_lab.data.records import Record, Tally, python_records
from agentrl_lab.data.rows import Conversation, Preference, Row
from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import is_blank
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.utils.log import log
from agentrl_lab.utils.objects import refuse_label
from agentrl_lab.utils.plugins import describe_users_failure, load_function
from agentrl_lab.utils.settings import expand_home

Kind = Literal["prompts", "sft", "preferences"]
Source = str | Path | Iterable[Mapping[str, Any]]
Convert = Callable[[dict[str, Any]], dict[str, Any] | None]

BUILDERS: dict[str, Callable[[Fields], Row | None]] = {
    "prompts": build_task,
    "sft": build_conversation,
    "preferences": build_preference,
}


class Options(TypedDict, total=False):
    """The keyword arguments of `read_rows`, named once for its overloads."""

    columns: Mapping[str, str] | None
    convert: Convert | str | Path | None


@overload
def read_rows(
    source: Source, kind: Literal["prompts"], **options: Unpack[Options]
) -> list[Task]: ...
@overload
def read_rows(
    source: Source, kind: Literal["sft"], **options: Unpack[Options]
) -> list[Conversation]: ...
@overload
def read_rows(
    source: Source, kind: Literal["preferences"], **options: Unpack[Options]
) -> list[Preference]: ...
def read_rows(
    source: Source,
    kind: Kind,
    *,
    columns: Mapping[str, str] | None = None,
    convert: Convert | str | Path | None = None,
) -> list[Any]:
    """Read a data set as training will see it.

    Args:
        source: a JSONL, JSON, CSV, TSV, xlsx or parquet file, or a folder of them. A string may
            also be a hub name, `owner/name:subset@split`. Or rows: a list of dicts, or a
            `datasets.Dataset`.
        kind: `prompts` gives tasks, `sft` conversations and `preferences` pairs.
        columns: from our field names to the file's columns, with dots for nested values.
        convert: a function, or a Python file that defines `convert(row)`. It turns a raw row into
            a recognised layout, or returns None to skip it. It runs before `columns` applies.

    Raises:
        UserError: naming the file, the line and the cause. Having no rows is an error too.
    """
    mapping = columns or {}
    check_names(kind, mapping)
    function = None if convert is None else load_function(convert, "convert")
    # With `convert`, our names describe its output and say nothing about the file's header.
    expected = [*mapping.values(), *(name for names in FIELDS[kind].values() for name in names)]

    tally = Tally()
    refuse_label(source)
    name = str(source) if isinstance(source, str | Path) else "the rows from Python"
    try:
        records = without_blanks(load_records(source, [] if function else expected, tally), tally)
        if function:
            records = converted(records, function, tally)
        for record in records:
            check_row(record)
        rows = build_rows(records, name, kind, mapping, tally) if records else []
    finally:  # what was skipped often explains an error
        for line in tally.lines():
            log.info(line)
    if not rows:
        is_folder = isinstance(source, str | Path) and expand_home(source).is_dir()
        raise UserError(f"{name} {'is a folder that has' if is_folder else 'has'} no usable rows.")
    return rows


def check_names(kind: str, mapping: Mapping[str, str]) -> None:
    """Refuse a misspelt kind or field before any time is spent on reading."""
    if kind not in FIELDS:
        raise UserError(f"Unknown kind of data '{kind}'. {suggest(kind, FIELDS)}")
    for field in mapping:
        if field not in FIELDS[kind]:
            raise UserError(
                f"'{field}' is not a field of {kind} data; a mapping reads FIELD=YOUR_COLUMN."
                f" {suggest(field, FIELDS[kind])}"
            )


def load_records(source: Source, expected: Collection[str], tally: Tally) -> list[Record]:
    """The raw rows of a file, of a hub data set or of a Python object."""
    if not isinstance(source, str | Path):
        return python_records(source)
    if isinstance(source, str) and source.startswith(REASONING_GYM):
        return gym_records(source)
    if isinstance(source, str) and (name := match_hub_name(source)):
        return hub_records(name)
    return file_records(expand_home(source), expected, tally)


def without_blanks(records: list[Record], tally: Tally) -> list[Record]:
    """The records that hold any value."""
    kept = []
    for record in records:
        if all(map(is_blank, record.values.values())):
            tally.add("skipped as blank", record.source)
        else:
            kept.append(record)
    return kept


def converted(records: list[Record], convert: Convert, tally: Tally) -> list[Record]:
    """The records as the user's function rewrites them."""
    kept = []
    for record in records:
        try:
            values = convert(record.values)
        except (Exception, SystemExit) as error:
            failure = describe_users_failure(error)
            raise UserError(f"{record.source}: convert failed in {failure}") from error
        if values is None:
            tally.add("skipped by convert", record.source)
        elif isinstance(values, dict):
            kept.append(Record(values, record.source))
        else:
            raise UserError(
                f"{record.source}: convert must return a dict or None, not {values!r:.60}."
            )
    return kept


def build_rows(
    records: list[Record],
    source: str,
    kind: Kind,
    mapping: Mapping[str, str],
    tally: Tally,
) -> list[Row]:
    """Choose the columns, and build a row from each record."""
    try:
        records = with_option_columns_joined(records)
        columns = choose_columns(records, kind, mapping)
        fields = with_lettered_answers([Fields(record, columns, tally) for record in records])
    except UserError as error:
        raise UserError(f"{source}: {error}") from error
    if unused := unused_columns(records, columns):
        kept = ", but kept in task.info" if kind == "prompts" else ""
        log.info(f"Columns not used ({source}){kept}: {', '.join(unused):.300}.")

    rows = []
    for each in fields:
        try:
            row = BUILDERS[kind](each)
        except UserError as error:
            raise UserError(f"{each.record.source}: {error}") from error
        if row is not None:
            rows.append(row)
    check_answers([row for row in rows if isinstance(row, Task)])
    return rows


def check_answers(tasks: list[Task]) -> None:
    """All tasks have an answer, or none does: a gap would mark every reply to it as wrong."""
    gaps = [task for task in tasks if not task.ground_truth]
    if 0 < len(gaps) < len(tasks):
        raise UserError(
            f"{gaps[0].source}: the answer is missing or empty ({len(gaps)} of {len(tasks)} rows"
            " have none). Fill it in or remove the row."
        )
