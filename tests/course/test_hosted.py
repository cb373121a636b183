import pytest

from agentrl_lab.course import hosted


@pytest.mark.parametrize("host_torch", ["2.9.1+cu126", "2.5.0"])
def test_a_hosted_service_keeps_its_torch_and_its_kernel(monkeypatch, host_torch):
    host, commands = {"torch": host_torch, "ipykernel": "6.17.1", "numpy": "1.26.4"}, []
    monkeypatch.setattr(hosted, "_installed", lambda name: host.get(name, ""))
    monkeypatch.setattr(hosted, "_pip", lambda *words: commands.append(words))
    hosted.install()
    install, *removals = commands
    assert "ipykernel==6.17.1" in install and "numpy==1.26.4" not in install
    assert not any(word.startswith("jupyterlab") for word in install)
    is_kept = f"torch=={host_torch}" in install
    assert is_kept == (host_torch != "2.5.0")
    assert ["torchvision" in words for words in removals] == ([] if is_kept else [True])
