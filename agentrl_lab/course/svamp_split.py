"""Split a file of SVAMP so that no test problem has a near twin among the training problems."""

import json
from pathlib import Path

from agentrl_lab.data import read_rows
from agentrl_lab.runs.writer import refuse_if_used
from agentrl_lab.tasks.svamp import TEST_SHARE, split
from agentrl_lab.utils.files import write_text


def split_by_story(source: str | Path, folder: Path) -> tuple[Path, Path]:
    """Write `train.jsonl` and `test.jsonl` into a new folder. No story is in both."""
    test, train = split(read_rows(str(source), "prompts"), [TEST_SHARE])
    refuse_if_used(folder, advice="Choose another folder.")
    files = folder / "train.jsonl", folder / "test.jsonl"
    for file, tasks in zip(files, [train, test], strict=True):
        rows = (
            {"question": task.query, "answer": task.ground_truth, "story": task.info["story"]}
            for task in tasks
        )
        write_text(file, "".join(json.dumps(row) + "\n" for row in rows))
    return files
