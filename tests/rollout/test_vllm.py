"""Against vLLM's CPU build. docs/scaling.md says how to run these."""

import pytest

from agentrl_lab.backends.openrlhf.install import BASELINE, is_installed, python_of
from agentrl_lab.errors import UserError
from agentrl_lab.train import train
from tests.rollout.engine_checks import RECIPES, check_it_follows_the_trainer, new_trainer

pytestmark = pytest.mark.vllm


@pytest.fixture
def vllm():
    assert is_installed(BASELINE, with_vllm=True), "docs/scaling.md has the command to install it"
    return {"rollout.engine": "vllm", "vllm.python": python_of(BASELINE)}


@pytest.mark.parametrize("recipe", RECIPES)
def test_it_follows_the_trainer(vllm, recipe):
    check_it_follows_the_trainer(recipe, vllm)


def test_a_failure_shows_its_log(vllm):
    trainer = new_trainer("rlvr", vllm)
    trainer.rollouts.pipeline.replica.context = 10**9
    with pytest.raises(UserError, match=r"(?s)vLLM stopped.*max_model_len"):
        trainer.step()
    trainer.close()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_rlvr_learns_through_it(vllm, seed, tmp_path):
    run = train("rlvr", vllm | {"seed": seed}, out=tmp_path)
    print("largest sampler gap:", max(run.curve("sampler_gap")[1]))
    assert run.summary["after"] >= max(0.85, run.summary["before"] + 0.25)
