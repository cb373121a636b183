import json
import logging
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from agentrl_lab.course.attempts import reset
from agentrl_lab.course.catalogue import Course
from agentrl_lab.rewards import grade_answer
from agentrl_lab.utils.files import write_text
from agentrl_lab.utils.log import log

ROOT = Path(__file__).resolve().parents[1]

# Many tests compare runs bit for bit, which the order of a GPU's sums does not allow.
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "-1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def course(tmp_path, monkeypatch):
    """A fresh copy of the course as the working folder, whatever the learner has done to theirs."""
    root = tmp_path / "my course 课程"
    for name in ("labs", "solutions"):
        shutil.copytree(ROOT / name, root / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", root)
    monkeypatch.chdir(root)
    for exercise in Course.find().exercises.values():
        exercise.file.unlink(missing_ok=True)
        reset(exercise)
    return Course.find()


@pytest.fixture(scope="session")
def tiny():
    """The bundled model. Tests that change its weights must load their own."""
    from agentrl_lab.lm.loading import load_policy

    return load_policy("tiny", "cpu")


@pytest.fixture(scope="session")
def bare_gpt2(tmp_path_factory, tiny):
    """A small stand-in for distilgpt2: absolute positions, no pad token and no chat template."""
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel, PreTrainedTokenizerFast

    folder = tmp_path_factory.mktemp("gpt2")
    words = tiny.chat.tokenizer.backend_tokenizer
    PreTrainedTokenizerFast(tokenizer_object=words, eos_token="<|endoftext|>").save_pretrained(
        folder
    )
    torch.manual_seed(0)
    shape = {"n_embd": 32, "n_layer": 1, "n_head": 2, "n_positions": 256, "vocab_size": 861}
    GPT2LMHeadModel(GPT2Config(**shape, bos_token_id=0, eos_token_id=0)).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def own_files(tmp_path_factory):
    """For each recipe, a small file such as a user would bring, with chats of several lengths."""
    folder = tmp_path_factory.mktemp("files")
    chats, pairs = [], []
    for n in range(20):
        earlier = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello."}]
        prompt = [*earlier * (n % 2), {"role": "user", "content": f"Say cat {n} times."}]
        good = "cat " * (n % 5) + "cat."
        chats.append({"messages": [*prompt, {"role": "assistant", "content": good}]})
        pairs.append({"prompt": prompt, "chosen": good, "rejected": "dog " * (n % 3) + "no"})
    for name, rows in ("chats", chats), ("pairs", pairs):
        (folder / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    names = {"sft": "chats", "reward-model": "pairs", "dpo": "pairs"}
    return {recipe: str(folder / f"{name}.jsonl") for recipe, name in names.items()}


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process. Returns the exit code and all that was printed."""
    from agentrl_lab.cli.main import main

    def run(*words):
        monkeypatch.setattr("sys.argv", ["agentrl-lab", *map(str, words)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture(autouse=True)
def no_remembered_grades():
    grade_answer.cache_clear()


@pytest.fixture
def said():
    """The notes and warnings that the library has given so far."""
    lines, handler = [], logging.Handler()
    handler.emit = lambda record: lines.append(record.getMessage())
    log.addHandler(handler)
    yield lines
    log.removeHandler(handler)


@pytest.fixture
def public():
    """Finds a file or folder of the public data."""

    def find(name):
        if not (path := ROOT.parent / "shared" / "data" / name).exists():
            pytest.skip(f"{name} is not in ../shared/data")
        return path

    return find


@pytest.fixture
def gsm8k(public):
    return public("gsm8k")


@pytest.fixture
def svamp(public):
    return public("svamp/svamp.json")


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing the report takes longer than these runs do."""
    monkeypatch.setattr(
        "agentrl_lab.train.driver.write_report", lambda run: write_text(run.report, "")
    )


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Work in a copy of the stored run's folder, whose model `start` takes no time to train."""
    monkeypatch.chdir(
        shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / "format-1")
    )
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
            elif path.parent.name != "tensorboard" and path.name != ".lock":  # Windows deletes it
                found[name] = "present"
        return found

    return read
