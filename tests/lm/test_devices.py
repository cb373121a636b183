from unittest.mock import MagicMock

import pytest
import torch

from agentrl_lab.lm import loading
from agentrl_lab.lm.memory import device_bytes
from agentrl_lab.lm.precision import choose_precision, has_fast_bfloat16
from agentrl_lab.rl import RLTrainer
from agentrl_lab.rollout.rollouts import Rollouts
from agentrl_lab.train import device_check

TASKS = [{"question": "What is 1+2+3+4?"}]


def test_a_card_that_torch_cannot_use_gives_way_to_the_cpu(monkeypatch, capsys):
    # This build has no kernel for the card. Here it has none for any.
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch, "ones", MagicMock(side_effect=RuntimeError("no kernel image")))
    loading._works.cache_clear()
    assert [loading.choose_device().type for _ in range(2)] == ["cpu", "cpu"]
    loading._works.cache_clear()
    assert capsys.readouterr().err.count("no kernel image") == 1


def test_a_torch_that_cannot_list_the_cpus_instructions(monkeypatch):
    monkeypatch.delattr(torch.cpu, "get_capabilities", raising=False)
    assert not has_fast_bfloat16(torch.device("cpu"))


def test_a_narrow_model_stays_off_apples_gpu(monkeypatch):
    monkeypatch.setattr(loading, "_best_device", lambda: torch.device("mps"))
    assert loading.load_policy("tiny").model.device.type == "cpu"
    assert loading.choose_device("auto", width=1024).type == "mps"


def test_a_card_without_bfloat16_uses_float16(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: False)
    assert choose_precision("auto", torch.device("cuda"), 1024) == "float16"


def test_in_float16_a_small_gradient_survives_and_an_overflow_skips_the_step():
    def norm(precision, factor):
        def loss(log_probs, old_log_probs, advantages, mask):
            return -factor * log_probs

        torch.manual_seed(0)
        policy = loading.load_policy("tiny", "cpu", precision)
        before = [weight.clone() for weight in policy.parameters()]
        rollouts = Rollouts(TASKS, rewards=[lambda attempt: 0.0], group_size=2, max_new_tokens=4)
        optimizer = torch.optim.Adam(policy.parameters(), 1e-3)
        length = RLTrainer(policy, rollouts, optimizer=optimizer, loss=loss).step()["grad_norm"]
        return length, not all(map(torch.equal, before, policy.parameters()))

    (half, has_moved), (full, _) = norm("float16", 1e-5), norm("float32", 1e-5)
    assert has_moved and half == pytest.approx(full, rel=0.1)
    assert norm("float16", 1e6) == (0, False)


def test_check_device_prints_a_table_and_names_a_failure(cli, monkeypatch):
    monkeypatch.setattr(device_check, "LARGE", device_check.SMALL)
    monkeypatch.setattr(device_check, "train", MagicMock(side_effect=RuntimeError("no kernel")))
    code, output = cli("check-device", "--device", "cpu")
    assert code == 1 and output.count("FAILED") == 1 and output.count("| passed |") >= 2
    assert "RuntimeError: no kernel" in output


def test_a_windows_that_cannot_count_its_swap(monkeypatch):
    monkeypatch.setattr("psutil.swap_memory", MagicMock(side_effect=RuntimeError("PdhAddCounter")))
    assert loading.load_policy("tiny").model.device.type == "cpu"
    assert device_bytes(torch.device("cpu")) > 2**30
