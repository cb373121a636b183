import json
from pathlib import Path

import pytest

from tests.practice import ask


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, rows):
    text = rows if isinstance(rows, str) else "\n".join(map(json.dumps, rows))
    Path(name).write_text(text, encoding="utf-8")
    return name


def env_that(step, reset=ask):
    methods = {"reset": lambda self: reset(), "step": lambda self, replies: step(self.task)}
    return type("Own", (), methods | {"__init__": lambda self, task: setattr(self, "task", task)})
