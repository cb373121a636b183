"""Whatever stops a run, it says why and can go on. `test_crashes.py` kills real processes."""

import errno
import io
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import SafetensorError

from agentrl_lab.algos.supervised import sft_loss
from agentrl_lab.classic.trainer import GymTrainer
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import stand_ins
from agentrl_lab.rl.trainer import RLTrainer
from agentrl_lab.runs import Run
from agentrl_lab.runs.writer import RunWriter
from agentrl_lab.train import train

pytestmark = pytest.mark.usefixtures("stored", "no_charts")

PPO = {"steps": 3, "eval.limit": 2, "envs": 3, "checkpoint.every": 1, "algo.epochs": 1}
RL = "run/config.yaml", {"steps": 3, "checkpoint.every": 1}
EVERYTHING = RL[1] | {
    "steps": 2,
    "warm_start": {"steps": 2, "data": "sums.jsonl", "batch_size": 2},
    "algo": {"estimator": "gae", "kl_coef": 0.1, "kl_target": 0.01},
    "optim.name": "muon",
    "lora.rank": 1,
}


def fail_once(patch, owner, name, error, when=lambda *_: True):
    real, pending = getattr(owner, name), [error]

    def failing(*args, **options):
        if pending and when(*args):
            raise pending.pop()
        return real(*args, **options)

    patch.setattr(owner, name, failing)


@pytest.mark.parametrize(
    ("source", "keys", "lengthened"),
    [
        ("cartpole-ppo", PPO, False),
        ("cartpole-ppo", PPO | {"env": "Acrobot-v1", "optim.schedule": "constant"}, True),
        (RL[0], EVERYTHING, False),
    ],
    ids=["ppo", "lengthened", "warm start, critic, adaptive KL, Muon, LoRA"],
)
def test_a_kill_at_any_write_changes_nothing(monkeypatch, results, source, keys, lengthened):
    """A copy of the folder is what a kill would leave. One is taken whenever a file is to move."""
    whole, copies = Path("whole"), []
    if lengthened:
        train(source, keys | {"steps": 1}, out=whole)

    def copying_first(action):
        def act(path, *args, **options):
            # The model's files all move in one go, so one of them can stand for the rest.
            if path.exists() and ("model.partial" not in path.parts or path.stem == "config"):
                copies.append(shutil.copytree(whole, Path(f"killed-{len(copies)}")))
            return action(path, *args, **options)

        return act

    with monkeypatch.context() as patch:
        for name in ("replace", "unlink"):
            patch.setattr(Path, name, copying_first(getattr(Path, name)))
        train(source, keys, out=whole, resume=True)
    assert len(copies) >= 9
    for folder in copies:
        train(source, keys, out=folder, resume=True)
        assert results(folder) == results(whole), folder


def test_ctrl_c_amid_ppo_episodes_changes_nothing(monkeypatch, results):
    keys = PPO | {"checkpoint.every": 0}
    whole = train("cartpole-ppo", keys, out="whole")
    calls = iter(range(1, 100))
    stop = KeyboardInterrupt(), lambda *_: next(calls) == 3  # played, but not yet learned from
    fail_once(monkeypatch, torch, "randperm", *stop)
    with pytest.raises(KeyboardInterrupt):
        train("cartpole-ppo", keys, out="parts")
    assert Path("parts/checkpoints/step_000002.pt").exists()
    assert results(train("cartpole-ppo", keys, out="parts", resume=True).path) == results(
        whole.path
    )


def test_ctrl_c_as_the_last_evaluation_is_stored_repeats_no_episode(monkeypatch, results):
    whole, store = train(*RL, out="whole"), RunWriter.store

    def store_and_stop(writer, split, step, *rest):
        store(writer, split, step, *rest)
        if (split, step) == ("eval", 3):
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(RunWriter, "store", store_and_stop)
        train(*RL, out="parts")
    assert results(train(*RL, out="parts", resume=True).path) == results(whole.path)


class FillingUp(io.FileIO):
    """A file on a disk that has room for a few more bytes."""

    def write(self, content):
        super().write(content[:9])
        raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize(
    "name", ["step_000002", "metrics", "train_", "events.", "summary", "report", "safetensors"]
)
def test_a_full_disk_is_explained_and_the_run_goes_on(monkeypatch, results, name):
    whole, out, real_open = train(*RL, out="whole"), Path("parts"), Path.open

    def open_on_full_disk(path, mode="r", *args, **options):
        is_full = any(out.glob("checkpoints/*.pt")) and path.name.startswith(name)
        if not is_full or "r" in mode:
            return real_open(path, mode, *args, **options)
        file = FillingUp(path, mode)
        return file if "b" in mode else io.TextIOWrapper(file, encoding="utf-8")

    with monkeypatch.context() as patch, pytest.raises(UserError, match=r"disk is full.*--resume"):
        patch.setattr(Path, "open", open_on_full_disk)
        if name == "safetensors":
            words = "Error while serializing: I/O error: No space left on device (os error 28)"
            fail_once(patch, RLTrainer, "save", SafetensorError(words))
        if name == "report":
            patch.setattr(
                "agentrl_lab.train.driver.write_report",
                lambda run: FillingUp(run.path / "metrics.jsonl", "a").write(b""),
            )
        train(*RL, out=out)
    assert list(out.rglob("*.partial")) == []
    assert any(out.glob("checkpoints/*.pt"))
    assert results(train(*RL, out=out, resume=True).path) == results(whole.path)


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory."),
        RuntimeError("MPS backend out of memory"),
        RuntimeError("DefaultCPUAllocator: not enough memory"),
        MemoryError(),
    ],
    ids=repr,
)
def test_the_advice_on_running_out_of_memory_can_be_followed(monkeypatch, cli, error):
    fail_once(monkeypatch, RLTrainer, "step", error, lambda trainer: trainer.steps_done == 2)
    code, output = cli("train", RL[0], "--out", "parts")
    assert code == 2 and "Saved step 2" in output
    assert "optim.micro_batch_tokens (now 1024) or rollout.batch_size (now 64)" in output

    code, output = cli("train", RL[0], "rollout.batch_size=2", "--out", "parts", "--resume")
    assert code == 0 and "rollout.batch_size was 64, now 2" in output
    assert "Going on from the checkpoint of step 2" in output


def test_other_errors_are_not_blamed_on_memory_or_the_disk(monkeypatch):
    fail_once(monkeypatch, GymTrainer, "step", RuntimeError("a bug"))
    with pytest.raises(RuntimeError, match="a bug"):
        train("cartpole-ppo", PPO, out="parts")


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
@pytest.mark.parametrize("spoil", [torch.mul, torch.add], ids=["gradient", "loss alone"])
def test_a_loss_that_is_not_finite_reaches_no_checkpoint(monkeypatch, results, optimiser, spoil):
    keys = {"model": "start", "data.train": "sums.jsonl", "steps": 3, "batch_size": 2}
    keys |= {"optim.name": optimiser, "checkpoint.every": 1}
    pending = [torch.nan]

    def spoiled_once(*args):
        loss = sft_loss.__wrapped__(*args)
        return spoil(loss, pending.pop()) if pending and Run(Path("parts")).metrics else loss

    monkeypatch.setitem(stand_ins, "sft_loss", spoiled_once)
    whole = train("sft", keys, out="whole")
    with pytest.raises(UserError, match="step 2 is not finite"):
        train("sft", keys, out="parts")
    assert results(train("sft", keys, out="parts", resume=True).path) == results(whole.path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 3}, "steps was 4, now 3"),
        ({"steps": 5, "algo.clip_low": 0.5}, "algo.clip_low was 0.2, now 0.5"),
        ({"rollout.batch_size": 2}, "rollout.batch_size was 64, now 2"),  # it is finished
    ],
)
def test_another_config_is_refused_by_name(stored, change, message):
    with pytest.raises(UserError, match=message):
        train(RL[0], change, out=stored, resume=True)


def resave(change):
    return lambda path: torch.save(change(torch.load(path)), path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "no checkpoint left"),
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "is damaged"),
        (lambda path: path.write_bytes(b"hello"), "is damaged"),
        (resave(list), "is damaged"),
        (resave(lambda saved: saved["network"]), "is not a checkpoint"),
        (resave(lambda saved: saved | {"format": 2}), "Upgrade"),
    ],
)
def test_a_finished_run_survives_a_resume_that_cannot_start(stored, results, damage, message):
    damage(stored / "checkpoints" / "step_000004.pt")
    before = results(stored)
    with pytest.raises(UserError, match=message):
        train(RL[0], {"steps": 5}, out=stored, resume=True)
    assert results(stored) == before


def test_a_checkpoint_of_another_model_is_explained(stored):
    change = resave(lambda saved: saved | {"network": {"kl_coef": torch.zeros(3, 3)}})
    change(stored / "checkpoints" / "step_000004.pt")
    with pytest.raises(UserError, match="does not fit the model"):
        train(RL[0], {"steps": 5}, out=stored, resume=True)
