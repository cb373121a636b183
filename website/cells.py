"""Prepare a lesson's cells for reading in a browser."""

import ast
import html
import json
import re
from collections.abc import Iterator, Mapping

from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_output

from agentrl_lab.course.notebooks import KERNEL, SETUP
from agentrl_lab.runs.replay import replay_html

FOLDED = {"tags": ["hide-input"]}
SET_UP = re.compile(r".*^(lesson = Lesson|use_course_style)\(\)", re.S | re.M)
DRAWS = re.compile(r"\bpanels\(|\bplt\.")
EXPERIMENTS = re.compile(r"\blesson\.(?!size)|\.backward\(|\.step\(")
SUMMARY = re.compile(r"<details><summary>(\d+\b)?(.*?)</summary>", re.S)


def for_reading(notebook: NotebookNode, buttons: Mapping[str, str]) -> NotebookNode:
    cells = []
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            cell.source = _with_markdown_in_summaries(cell.source)
            cells.append(cell)
        elif cell.source != SETUP:  # which is of no use without a kernel
            cell.outputs = [*_with_replays(cell.outputs)]
            cells += _folded(cell)
    links = [f'<a href="{html.escape(to)}">▶ {name}</a>' for name, to in buttons.items()]
    row = f'\n\n<p class="launch" data-pagefind-ignore>{" ".join(links)}</p>\n' if links else "\n"
    cells[0].source = cells[0].source.replace("\n", row, 1)
    notebook.cells = cells
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    return notebook


def _with_markdown_in_summaries(markdown: str) -> str:
    """Blank lines make Markdown read a question's formulas. Its number must not start a list."""

    def spaced(found: re.Match[str]) -> str:
        number = f"<span>{found[1]}</span>" if found[1] else ""
        return f'<details class="question"><summary>\n\n{number}{found[2]}\n\n</summary>'

    return SUMMARY.sub(spaced, markdown).replace("\n</details>", "\n\n</details>")


def _with_replays(outputs: list[NotebookNode]) -> Iterator[NotebookNode]:
    for output in outputs:
        yield output
        if game := output.get("metadata", {}).get("replay"):
            replay = f"<div data-pagefind-ignore>{replay_html(**json.loads(game))}</div>"
            yield new_output("display_data", {"text/html": replay})


def _folded(cell: NotebookNode) -> list[NotebookNode]:
    """The set-up is folded away, and so is the end of a cell if it only draws."""
    try:
        statements = ast.parse(cell.source).body
    except SyntaxError:  # a magic command
        return [cell]
    if found := SET_UP.match(cell.source):
        rest = new_code_cell(cell.source[found.end() :].strip(), outputs=cell.outputs)
        return [new_code_cell(found[0], metadata=FOLDED), *(_folded(rest) if rest.source else [])]
    first = next((each for each in statements if DRAWS.search(ast.unparse(each))), None)
    if first is None or isinstance(first, ast.FunctionDef):
        return [cell]
    lines = cell.source.splitlines(keepends=True)
    work, drawing = "".join(lines[: first.lineno - 1]), "".join(lines[first.lineno - 1 :])
    if EXPERIMENTS.search(drawing):
        return [cell]
    shown = [new_code_cell(work.strip())] if work.strip() else []
    return [*shown, new_code_cell(drawing, metadata=FOLDED, outputs=cell.outputs)]
