"""Lay out a small working task, for `agentrl-lab new`."""

import json
from pathlib import Path

from agentrl_lab.course.working_copy import filling_new
from agentrl_lab.tasks.word_problems import word_problem_tasks
from agentrl_lab.utils.files import write_text

TEMPLATES = Path(__file__).with_name("project")
ROWS = {"train": 400, "test": 100}


def lay_out_project(folder: Path) -> None:
    with filling_new(folder := folder.resolve()):
        for template in TEMPLATES.glob("*.txt"):
            write_text(folder / template.stem, template.read_text(encoding="utf-8"))
        write_text(folder / "pytest.ini", "[pytest]\npythonpath = .\n")
        for side, count in ROWS.items():
            tasks = word_problem_tasks(count, held_out=side == "test")
            rows = ({"question": task.query, "answer": task.ground_truth} for task in tasks)
            write_text(folder / f"{side}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
