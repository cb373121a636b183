import pytest

from agentrl_lab.backends.openrlhf.adapter import read_manifest
from agentrl_lab.backends.openrlhf.budget import script_flags, step_plan
from agentrl_lab.train.exports import export


@pytest.mark.parametrize("profile", ["hybrid", "cluster", "async"])
def test_a_script_gives_back_its_flags_and_the_configs_step(tmp_path, profile):
    settings = {"steps": 5, "algo.epochs": 3, "algo.minibatches": 2}
    folder = export("rlvr", settings, profile=profile, out=tmp_path / "export")
    flags, written = script_flags(folder), read_manifest(folder)["flags"]
    given = {name: v for name, v in written.items() if v is not None and v is not False}
    assert given.items() <= flags.items()
    assert all("." in name for name in flags)
    plan = step_plan(flags)
    assert (plan["steps"], plan["samples"], plan["updates"]) == (5, 256, 6)
