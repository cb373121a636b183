from unittest.mock import MagicMock

import torch

from agentrl_lab.lm import loading
from agentrl_lab.lm.precision import has_fast_bfloat16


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
