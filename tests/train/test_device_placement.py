"""Every kind of trainer on a stand-in for CUDA. It shows placement, and not that CUDA works."""

import pytest
import torch

from agentrl_lab.lm import loading
from agentrl_lab.rl import trainer
from agentrl_lab.train import evaluate, train
from agentrl_lab.train.resolve import TRAINERS, load_config
from tests.fake_cuda import CUDA, FakeCuda
from tests.practice import letters

pytestmark = pytest.mark.usefixtures("no_charts")
FEW = {"steps": 1, "eval.limit": 2}
OFFLINE = FEW | {"batch_size": 2}
PAIRS = OFFLINE | {
    "data.train": [{"prompt": f"Say {n}.", "chosen": f"{n}", "rejected": "no"} for n in range(30)]
}
RL = FEW | {"rollout.prompts": 1, "rollout.samples": 3, "rollout.max_new_tokens": 16}
PAID = RL | {"reward": letters}
RUNS = {
    "reinforce": ("cartpole-reinforce", FEW),
    "ppo": ("cartpole-ppo", FEW),
    "sft": ("sft", OFFLINE | {"optim.name": "muon"}),
    "reward model": ("reward-model", PAIRS),
    "dpo with LoRA": ("dpo", PAIRS | {"lora.rank": 2, "eval.max_new_tokens": 4}),
    "grpo": ("rlvr", PAID | {"algo.kl_coef": 0.1, "algo.epochs": 2, "rollout.top_p": 0.9}),
    "a critic and a reward model": ("rlhf-ppo", RL | {"algo.minibatches": 1}),
    "tools": ("calculator", PAID | {"algo.credit": "turn", "rollout.precision": "bfloat16"}),
    "a warm start and seats": ("werewolf-wolves", RL | {"warm_start.steps": 1}),
}


@pytest.fixture
def cuda(monkeypatch):
    monkeypatch.setattr(loading, "_best_device", lambda: CUDA)
    monkeypatch.setattr("agentrl_lab.lm.memory.device_bytes", lambda device: 2**40)
    monkeypatch.setattr("agentrl_lab.train.memory.device_bytes", lambda device: 2**40)
    monkeypatch.setattr("agentrl_lab.lm.fast.graphs.PLAIN_CALLS", 2**31)  # it cannot record
    with FakeCuda() as mode:
        yield mode


def test_no_kind_of_trainer_is_left_out():
    kinds = {load_config(recipe).trainer for recipe, _ in RUNS.values()}
    assert kinds | {"warm-start"} == set(TRAINERS)


@pytest.mark.parametrize("name", RUNS)
def test_training_resuming_and_evaluating_keep_to_the_device(name, cuda, tmp_path):
    recipe, keys = RUNS[name]
    train(recipe, keys, out=tmp_path, quiet=True)
    run = train(recipe, keys | {"steps": 2}, out=tmp_path, quiet=True, resume=True)
    assert run.summary["steps"] == 2 and evaluate(tmp_path).n_eval == 2
    # The Gymnasium agents are too small to gain from a GPU, and stay on the CPU.
    assert bool(cuda.calls) == (not recipe.startswith("cartpole"))
    # With shared heads and a mask, CUDA would take its slowest attention kernel.
    assert not any("enable_gqa" in flags for _, flags in cuda.calls)


def test_a_model_off_the_fast_path(cuda, bare_gpt2, tmp_path):
    run = train("rlvr", PAID | {"model": bare_gpt2}, out=tmp_path, quiet=True)
    assert run.metrics[0]["grad_norm"] > 0 and cuda.calls


def test_a_tensor_left_on_the_cpu_is_caught(cuda, monkeypatch, tmp_path):
    real = trainer.loss_weights
    monkeypatch.setattr(trainer, "loss_weights", lambda *args: real(*args).cpu())
    with pytest.raises(RuntimeError, match="two devices"):
        train("rlvr", PAID, out=tmp_path, quiet=True)


@pytest.mark.parametrize(
    "fault",
    [
        lambda x: x + torch.ones(2),
        lambda x: x.numpy(),
        lambda x: torch.ones(2)[x.long()],
        lambda x: torch.rand(2, device=x.device, generator=torch.Generator()),
    ],
)
def test_the_stand_in_refuses_what_cuda_refuses(cuda, fault):
    x = torch.ones(2).to("cuda")
    assert (x * torch.tensor(2.0))[torch.tensor([0])].cpu().numpy().tolist() == [2]
    with pytest.raises((RuntimeError, TypeError), match="cuda"):
        fault(x)
