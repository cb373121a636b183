"""Carry answers and notes to the lessons and exercises that the course has renamed or moved.

After moving a file, record it with: python -m agentrl_lab.course.moves OLD NEW
"""

import json
import re
import sys
from pathlib import Path

from agentrl_lab.course.attempts import is_started
from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.course.store import recall
from agentrl_lab.course.update import Files, back_up, cells_ever, combine, digest, write
from agentrl_lab.utils.files import write_json
from agentrl_lab.utils.log import log

# By a file's old path: where it is `to`, and for a lesson, the `cells` that were the course's own.
RECORD = Path(__file__).with_name("moved.json")


def follow_moves(course: Course, *, notebooks: bool) -> None:
    """An update leaves a file at its old path only if the learner has changed it."""
    root = course.root
    moves = {
        old: move
        for old, move in json.loads(RECORD.read_bytes()).items()
        if (root / old).is_file() and (root / move["to"]).is_file()
        if notebooks or not old.endswith(".ipynb")
    }
    if not moves:
        return
    names = [*moves, *(move["to"] for move in moves.values())]
    backup = back_up(root, {name: (root / name).read_bytes() for name in names})
    for old, move in moves.items():
        if (new := move["to"]).endswith(".ipynb"):
            # In a copy, `init` changed some of the course's own cells.
            cells = move["cells"] + recall(root, "cells").get(old, [])
            merged = combine(new, (root / old).read_bytes(), (root / new).read_bytes(), cells)
        else:
            merged = _answer(course, old, new)
        write(root, merged)
        (root / old).unlink()
        log.info(f"Your {old} is now in {' and '.join(merged)}.")
    log.info(f"{backup} has those files as they were.")


def _answer(course: Course, old: str, new: str) -> Files:
    """Under its new name. One that has been started in the new place meanwhile stays there."""
    path, names = course.root / new, [Path(each).stem.encode() for each in (old, new)]
    mine = re.sub(rb"\b%s\b" % names[0], names[1], (course.root / old).read_bytes())
    before, after = (Path(each).parent.as_posix().encode() + b" -k" for each in (old, new))
    mine = mine.replace(before, after)  # the header's command that checks it
    exercises = [each.name for each in course.exercises.values() if each.file == path]
    is_taken = any(is_started(path, name) for name in exercises) and path.read_bytes() != mine
    return {f"{new}.mine-{digest(mine)[:4]}" if is_taken else new: mine}


def record(old: str, new: str) -> None:
    """The old path must never be used again, since any file there is taken for the learner's."""
    moves = json.loads(RECORD.read_bytes())
    for earlier in moves.values():
        earlier["to"] = new if earlier["to"] == old else earlier["to"]
    cells = cells_ever(PACKAGE.parent, "HEAD", old) if old.endswith(".ipynb") else []
    write_json(RECORD, moves | {old: {"to": new, "cells": cells}})


if __name__ == "__main__":
    record(*sys.argv[1:]) if len(sys.argv) == 3 else sys.exit(__doc__)
