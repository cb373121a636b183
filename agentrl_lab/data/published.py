"""Public sets whose files are not a plain list of rows: BFCL, and those laid out as SQuAD."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from agentrl_lab.data.records import Record
from agentrl_lab.errors import UserError


def as_plain_rows(
    records: list[Record], path: Path, read: Callable[[Path], list[Record]]
) -> list[Record]:
    match records[0].values if records else None:
        case {"id": str(), "question": [list(), *_]}:
            return _bfcl(records, path, read)
        case {"paragraphs": [{"context": str(), "qas": list()}, *_]}:
            return [question for record in records for question in _squad(record)]
    return records


def _bfcl(records: list[Record], path: Path, read: Callable[[Path], list[Record]]) -> list[Record]:
    """The answers are in a file of the same name, in the folder `possible_answer`."""
    answers_file = path.parent / "possible_answer" / path.name
    found = read(answers_file) if answers_file.is_file() else []
    answers = {each.values.get("id"): each.values.get("ground_truth") for each in found}
    rows = []
    for record in records:
        name, turns = str(record.values.get("id")), record.values.get("question")
        if not (isinstance(turns, list) and len(turns) == 1 and "function" in record.values):
            raise UserError(f"{record.source}: only BFCL's rows of one turn, with tools, are read.")
        calls = [] if "irrelevance" in name else answers.get(name)
        if calls is None and "ground_truth" not in record.values:
            raise UserError(f"{record.source}: the answer to {name} should be in {answers_file}.")
        values = {"ground_truth": calls, **record.values, "question": turns[0]}
        rows.append(replace(record, values=values))
    return rows


def _squad(article: Record) -> list[Record]:
    title: dict[str, Any] = {key: v for key, v in article.values.items() if key == "title"}
    try:
        return [
            Record(
                title | {"context": paragraph["context"], **question},
                f"{article.source}, paragraph {n}, question {m}",
            )
            for n, paragraph in enumerate(article.values["paragraphs"], start=1)
            for m, question in enumerate(paragraph["qas"], start=1)
        ]
    except (KeyError, TypeError) as error:
        raise UserError(f"{article.source}: it is not laid out as SQuAD is: {error!r}") from error
