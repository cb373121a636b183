import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from agentrl_lab.algos.off_policy import sequence_log_ratios
from agentrl_lab.algos.tokens import loss_weights
from agentrl_lab.backends.verl.cpu import train_on_cpu
from agentrl_lab.backends.verl.overrides import ESTIMATORS
from agentrl_lab.data.order import rows_for_step
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import TINY
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rl import CISPOLoss, ClippedLoss
from agentrl_lab.rollout.masks import action_spans
from agentrl_lab.train import evaluate, export_verl
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer, token_advantages

ROOT = Path(__file__).parents[2]
VERL = ROOT / ".agentrl" / "verl" / "bin" / "python"
SMALL = {"model": "tiny", "steps": 2, "eval.limit": 4, "optim.schedule": "constant"}
pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the scripts need bash")


def exported(folder, recipe="rlvr", keys=None):
    return export_verl(recipe, SMALL | (keys or {}), out=folder)


def launched(script, *arguments, output="/shared/a run"):
    """The words that a script gives to verl. `python3` and `ray` are stand-ins that print them."""
    (programs := script.parent.parent / "programs").mkdir(exist_ok=True)
    for name in ("python3", "ray"):
        (programs / name).write_text("#!/bin/sh\nprintf '%s\\n' \"$@\"", encoding="utf-8")
        (programs / name).chmod(0o755)
    variables = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "OUTPUT": str(output)}
    done = subprocess.run(
        [script, *arguments], env=variables, capture_output=True, encoding="utf-8"
    )
    words = done.stdout.splitlines()
    return words[words.index("verl.trainer.main_ppo") + 1 :] if words else done.stderr


def test_the_command_and_its_scripts(tmp_path, cli):
    out = tmp_path / "out"
    code, output = cli("export", "verl", "rlvr", "--nodes", 4, "--out", out)
    assert code == 0, output
    words = launched(out / "run_cluster.sh", "trainer.val_only=true")
    assert {"trainer.nnodes=4", "actor_rollout_ref.model.path=Qwen/Qwen3-4B"} <= set(words)
    assert words[-1] == "trainer.val_only=true" and (out / "reward.py").exists()
    assert "in use" in launched(out / "run_gpu.sh", output=tmp_path)
    assert "trainer.device=npu" in launched(
        out / "run_npu.sh", "trainer.resume_mode=auto", output=out
    )
    assert cli("export", "verl", "rlvr", "--out", out)[0] == 2


@pytest.mark.parametrize(
    "keys",
    [
        {"optim.schedule": "linear"},
        {"algo.credit": "turn"},
        {"algo.ratio": "sequence"},
        {"algo.kl_in": "reward", "algo.kl_coef": 0.1},
        {"algo.correction": "tis"},
        {"algo.minibatches": 16},
        {"reward": "tiny-reward"},
        {"teacher.model": "tiny"},
    ],
    ids=str,
)
def test_what_verl_would_not_obey_is_refused_by_name(tmp_path, keys):
    with pytest.raises(UserError, match=f"verl 0.9.1 cannot express.*\n  {next(iter(keys))}="):
        exported(tmp_path / "out", keys=keys)
    assert not (tmp_path / "out").exists()


def test_gpus_alone_mean_one_machine(tmp_path):
    keys = SMALL | {"rollout.prompts": 1, "rollout.samples": 6, "rollout.batch_size": 2}
    out = export_verl("rlvr", keys, out=tmp_path / "two", gpus=2)
    for script in "run_gpu.sh", "run_cluster.sh":
        assert {"trainer.nnodes=1", "trainer.n_gpus_per_node=2"} <= set(launched(out / script))
    unasked = export_verl("rlvr", keys, out=tmp_path / "unasked")
    assert "trainer.n_gpus_per_node=1" in launched(unasked / "run_gpu.sh")


def logged(folder, name):
    events = EventAccumulator(str(folder / "tensorboard"), size_guidance={"scalars": 0}).Reload()
    return [event.value for event in events.Scalars(name)]


TWO_CONTEXTS = """
from openai import AsyncOpenAI

async def run(task, base_url):
    async with AsyncOpenAI(base_url=base_url, api_key="unused") as client:
        for question in "What is 1+2?", task.query:
            chat = [{"role": "user", "content": question}]
            reply = await client.chat.completions.create(model="policy", messages=chat)
    return reply.choices[0].message.content
"""


@pytest.mark.verl
def test_verl_trains_adapters_through_an_agent_with_two_contexts(tmp_path):
    (agent := tmp_path / "agent.py").write_text(TWO_CONTEXTS, encoding="utf-8")
    keys = {"agent": agent, "lora.rank": 4, "rollout.samples": 4, "algo.kl_coef": 0.01}
    folder = exported(tmp_path / "export", keys=keys)
    agent.unlink()
    out = tmp_path / "out"
    assert train_on_cpu(folder, out, VERL) == 0
    assert min(logged(out, "actor/grad_norm")) > 0 and len(logged(out, "critic/score/mean")) == 2
    assert logged(out, "actor/lr")[0] == pytest.approx(1e-3)
    assert list(out.glob("checkpoints/global_step_2/actor/*lora*"))


@pytest.mark.verl
@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_verl_teaches_the_calculator(tmp_path, seed):
    folder = export_verl("calculator", {"model": "tiny", "seed": seed}, out=tmp_path / "export")
    out = tmp_path / "out"
    assert train_on_cpu(folder, out, VERL) == 0
    greedy, after = logged(out, "val-aux/agentrl/accuracy/mean@1")
    sampled = evaluate("tiny", {"eval.temperature": 1}, recipe="calculator").figures["accuracy"]
    (model,) = out.glob("checkpoints/*/actor/huggingface")
    ours = evaluate(model, recipe="calculator").figures["accuracy"]
    print(f"RESULT seed {seed}: {greedy=:.3f} {sampled=:.3f} {after=:.3f} {ours=:.3f}")
    assert max(greedy, sampled) < 0.5 and min(after, ours) > 0.9


def in_verl(cases):
    """For each folder, what the real verl makes of its scripts and of the given data."""
    if not VERL.exists():
        pytest.fail("Install requirements/verl.txt into .agentrl/verl, as .ci/run does.")
    for folder, given in cases.items():
        words = {t: launched(folder / f"run_{t}.sh") for t in given.pop("targets", ["gpu"])}
        (folder / "given.json").write_text(json.dumps(given | {"words": words}), encoding="utf-8")
    command = [VERL, "-P", Path(__file__).with_name("verl_probe.py"), *cases]
    done = subprocess.run(command, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr[-4000:]
    return [json.loads((folder / "found.json").read_bytes()) for folder in cases]


@pytest.mark.verl
def test_verls_workers_give_our_tokens_masks_and_rewards(tmp_path):
    examples, agent = ROOT / "examples" / "ecosystem", {"model": "tiny-agent"}
    recipes = [
        ("rlvr", {"reward": "answer+0.1*format"}),
        ("rlvr", {"reward": examples / "trl_reward.py"}),
        ("calculator", {"reward": "answer-0.1*tool_calls"}),
        ("search", agent),
        ("code", agent | {"code.retry_factor": 0.5}),
    ]
    cases, played = {}, []
    for number, (recipe, keys) in enumerate(recipes):
        rl = build_trainer(load_config(recipe, SMALL | keys))
        tasks = rows_for_step(rl.rollouts.sources[""].tasks, 8, 1, seed=0)
        played.append(
            rl.rollouts.play(rl.policy, tasks, Sampling(rl.config.rollout.max_new_tokens))
        )
        seats = [episode.trajectories[0] for episode in played[-1]]
        replies = [(s.tokens[:a], s.tokens[a:b]) for s in seats for a, b in action_spans(s.actions)]
        cases[exported(tmp_path / str(number), recipe, keys)] = {"replies": replies}
    for episodes, found in zip(played, in_verl(cases), strict=True):
        seats = [episode.trajectories[0] for episode in episodes]
        assert found["tokens"] == found["queued"] == [seat.tokens for seat in seats]
        assert found["masks"] == [seat.actions[seat.actions.index(True) :] for seat in seats]
        assert found["rewards"] == pytest.approx([episode.reward for episode in episodes])
        assert len(set(found["rewards"])) > 1
    assert all(any(len(e.rewards) > 1 for e in episodes) for episodes in played[2:])


@pytest.mark.verl
def test_hydra_accepts_every_script_and_the_maths_is_ours(tmp_path):
    torch.manual_seed(0)
    mask = torch.rand(8, 6) < 0.7
    mask[:, -1] = True
    totals, values, old = torch.randn(8), torch.randn(8, 6) * mask, -torch.rand(8, 6)
    rewards = torch.nn.functional.pad(totals[:, None], (5, 0))
    new, advantages = old + torch.randn(8, 6), totals[:, None] * mask
    tensors = [each.float().tolist() for each in (rewards, values, mask, old, new, advantages)]
    odd = shutil.copytree(TINY, tmp_path / "it's a, ${model}")
    (odd / "config.json").write_bytes((TINY / "config.json").read_bytes().replace(b"agentrl_", b""))
    variants = [{"algo.estimator": name} for name in ESTIMATORS] + [
        {"algo.estimator": "gae", "algo.lam": 0.9, "algo.gamma": 0.95, "algo.kl_coef": 0.1}
        | {"algo.kl_in": "reward"},
        {"algo.loss": "cispo", "algo.clip_low": 1, "algo.clip_high": 2, "algo.kl_coef": 0.1},
        {"algo.ratio": "sequence", "algo.reduction": "sequence_mean", "algo.clip_high": 0.3},
        {"algo.reduction": "sequence_mean", "model": odd, "algo.minibatches": 1},
    ]
    given = {"tensors": tensors, "groups": [0] * 4 + [1] * 4}
    cases = {exported(tmp_path / str(n), keys=keys): dict(given) for n, keys in enumerate(variants)}
    cases[tmp_path / "0"]["targets"] = ["gpu", "cluster", "npu"]
    results = in_verl(cases)
    for keys, found in zip(variants, results, strict=True):
        algo = load_config("rlvr", SMALL | keys).algo
        estimator = algo.chosen_estimator
        options = {"gamma": algo.gamma, "lam": algo.lam}
        ours, _ = token_advantages(algo.estimator, totals.view(2, 4), mask, values, **options)
        if estimator.whitens:  # verl divides the variance by n - 1, and we by n
            ours = ours * (1 - 1 / mask.sum()).sqrt()
        assert torch.allclose(torch.tensor(found["advantages"]), ours * mask, atol=1e-5), keys
        policy = now = new.clone().requires_grad_()
        if algo.ratio == "sequence":
            now = old + sequence_log_ratios(policy, old, mask)[:, None]
        kind = ClippedLoss if algo.loss == "ppo" else CISPOLoss
        losses = kind(algo.clip_low, algo.clip_high).objective(now, old, advantages, mask)
        (loss := (losses * loss_weights(mask, algo.reduction)).sum()).backward()
        assert found["loss"] == pytest.approx(loss.item(), abs=1e-5), keys
        assert torch.allclose(torch.tensor(found["gradient"]), policy.grad, atol=1e-5), keys
    assert results[-1]["gpu"]["actor_rollout_ref"]["model"]["path"] == str(odd)
    trainer = results[0]["cluster"]["trainer"]
    assert (trainer["nnodes"], trainer["default_local_dir"]) == (2, "/shared/a run/checkpoints")
