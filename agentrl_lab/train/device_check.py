"""Test an accelerator against the CPU, with no download, for `agentrl-lab check-device`."""

import copy
import platform
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.data import Task
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.loading import choose_device, load_policy
from agentrl_lab.lm.logprobs import plain_logits, score_actions, token_log_probs
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.precision import WIDE, Precision, choose_precision, set_precision
from agentrl_lab.lm.sampling import Sampling, sample
from agentrl_lab.rl import RLTrainer
from agentrl_lab.rollout.rollouts import Rollouts
from agentrl_lab.train.driver import train

Result = tuple[bool, str]  # whether it passed, and what was seen
SMALL = {"hidden_size": WIDE, "intermediate_size": 1024, "num_hidden_layers": 2}
SMALL |= {"num_attention_heads": 8, "num_key_value_heads": 2, "vocab_size": 4096}
# The shape of Qwen2.5-0.5B.
LARGE = {"hidden_size": 896, "intermediate_size": 4864, "num_hidden_layers": 24}
LARGE |= {"num_attention_heads": 14, "num_key_value_heads": 2, "vocab_size": 151936}
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.1, "float16": 0.02}


def describe_machine(device: torch.device) -> str:
    card = torch.cuda.get_device_name(device) if device.type == "cuda" else platform.machine()
    packages = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    return f"{device} ({card}), {platform.system()}, Python {platform.python_version()}, {packages}"


def run_checks(name: str) -> Iterator[tuple[str, bool, str]]:
    """Each check's title, whether it passed, and what was seen. One that raises has failed."""
    device = choose_device(name)
    usual = choose_precision("auto", device, WIDE)
    checks: dict[str, Callable[[], Result]] = {
        f"The CPU's results, in {precision}": partial(_agrees, device, precision)
        for precision in dict.fromkeys(["float32", usual])
    }
    checks["The tiny model learns"] = partial(_learns, device)
    checks[f"A step of 0.5B weights with LoRA, in {usual}"] = partial(_steps, device, usual)
    for title, check in checks.items():
        try:
            yield title, *check()
        except Exception as error:  # a driver or a kernel can raise anything
            yield title, False, " ".join(f"{type(error).__name__}: {error}".split())[:200]


def _agrees(device: torch.device, precision: Precision) -> Result:
    """Our sampler and trainer on the device, against transformers' forward pass on the CPU."""
    plain = _random_model(SMALL)
    set_precision(model := copy.deepcopy(plain).to(device), precision)
    prompts = [[*range(10, 70), *range(100, 100 + n)] for n in (1, 1, 5, 9)]
    replies = sample(model, prompts, Sampling(80), stop_ids=())
    ids = [prompt + reply.tokens for prompt, reply in zip(prompts, replies, strict=True)]
    actions = [[False] * len(prompt) + [True] * 80 for prompt in prompts]

    there, here = (Batch.of(ids, each, actions) for each in (device, plain.device))
    ours = score_actions(model, there.ids, there.attention, there.actions)[0][there.actions]
    logits = plain_logits(plain, here.ids, here.attention, here.actions)
    expected = token_log_probs(logits, here.ids[here.actions], 1.0)
    sampled = torch.tensor([each for reply in replies for each in reply.log_probs])
    gap = max((each - expected).abs().max().item() for each in (sampled, ours.cpu()))
    wanted = _gradient(expected, plain)
    error = ((_gradient(ours, model) - wanted).norm() / wanted.norm()).item()
    seen = f"log-probabilities within {gap:.1g}, gradients within {error:.1g} of their length"
    return gap < TOLERANCE[precision] and error < TOLERANCE[precision], seen


def _learns(device: torch.device) -> Result:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        summary = train("rlvr", {"device": str(device)}, out=f"{folder}/run", quiet=True).summary
    seen = f"{summary['before']:.0%} to {summary['after']:.0%}, in {summary['seconds']:.0f} s"
    return summary["after"] > 0.9, seen


def _steps(device: torch.device, precision: Precision) -> Result:
    model = _random_model(LARGE).to(device, getattr(torch, precision))
    set_precision(model, precision)
    (policy := Policy(model, load_policy("tiny", "cpu").chat)).add_lora(8)
    tasks = [Task(f"What is {n}+2?", "") for n in range(2)]
    sizes: dict[str, Any] = {"tasks_per_step": 2, "group_size": 8, "max_new_tokens": 32}
    rollouts = Rollouts(tasks, rewards=[lambda attempt: random.random()], **sizes)
    trainer = RLTrainer(policy, rollouts, optimizer=torch.optim.Adam(policy.parameters(), 1e-5))
    for _ in range(1 if device.type == "cpu" else 2):  # a first step also loads kernels
        began, metrics = time.perf_counter(), trainer.step()
    seen = f"{time.perf_counter() - began:.1f} s for 2 × 8 replies of 32 tokens"
    return metrics["grad_norm"] > 0 and metrics["sampler_gap"] < 0.1, seen


def _random_model(shape: dict[str, int]) -> Any:
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    config = AutoConfig.for_model("qwen2", tie_word_embeddings=True, **shape)
    return AutoModelForCausalLM.from_config(config).eval()


def _gradient(log_probs: Tensor, model: Any) -> Tensor:
    parts = torch.autograd.grad(log_probs.sum(), [*model.parameters()])
    return torch.cat([part.flatten().cpu() for part in parts])
