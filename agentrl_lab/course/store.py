"""Small facts about a learner's course, kept by topic in `.agentrl/`."""

import contextlib
import json
from pathlib import Path
from typing import Any

from agentrl_lab.utils.files import write_text


def recall(root: Path, topic: str) -> dict[str, Any]:
    try:
        return dict(json.loads((root / ".agentrl" / f"{topic}.json").read_text(encoding="utf-8")))
    except (OSError, ValueError, TypeError):
        return {}  # only a cache: grading again rebuilds it


def remember(root: Path, topic: str, name: str, value: Any) -> None:
    text = json.dumps(recall(root, topic) | {name: value}, indent=2)
    with contextlib.suppress(OSError):  # grading must work in a read-only folder too
        write_text(root / ".agentrl" / f"{topic}.json", text)
