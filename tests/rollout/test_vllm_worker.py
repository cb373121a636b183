import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from agentrl_lab.rollout.engines import vllm_worker

GB = 10**9


@pytest.mark.parametrize(("card", "share"), [(80, 0.3), (24, 0.47)])
def test_vllms_share_holds_the_weights(monkeypatch, card, share):
    platform = SimpleNamespace(is_cpu=lambda: False, get_device_total_memory=lambda: card * GB)
    monkeypatch.setitem(sys.modules, "vllm", vllm := MagicMock())
    monkeypatch.setitem(sys.modules, "vllm.platforms", SimpleNamespace(current_platform=platform))
    vllm_worker.start({"model": "m"}, 0.3, 8 * GB)
    assert vllm.LLM.call_args.kwargs["gpu_memory_utilization"] == pytest.approx(share, abs=0.01)
