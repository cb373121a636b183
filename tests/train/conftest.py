import shutil
from pathlib import Path

import pytest

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of the stored run's folder, whose model `start` takes no time to train."""
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "format-1"))
    return Path("run")


@pytest.fixture(scope="session")
def results():
    """All of a run folder that must not depend on how often the run was stopped."""
    from agentrl_lab.runs import Run

    def read(folder):
        found = {}
        for path in sorted(folder.rglob("*")):
            name = path.relative_to(folder).as_posix()
            if path.name == "metrics.jsonl":
                found[name] = [row | {"seconds": 0} for row in Run(path.parent).metrics]
            elif path.name == "summary.json":
                found[name] = Run(path.parent).summary | {"seconds": 0, "peak_memory": 0}
            elif path.suffix in (".safetensors", ".jsonl"):
                found[name] = path.read_bytes()
            elif path.parent.name != "tensorboard":
                found[name] = "present"
        return found

    return read
