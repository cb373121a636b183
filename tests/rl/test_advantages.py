import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.algos.steps import gigpo_advantages
from agentrl_lab.algos.turns import multi_step_advantages
from agentrl_lab.errors import UserError
from tests.agent_recipes import trainer

pytestmark = pytest.mark.usefixtures("no_charts")


@given(st.lists(st.lists(st.floats(-2, 2), min_size=1, max_size=4), min_size=2, max_size=4))
def test_with_no_shared_state_gigpo_is_grpo(rewards):
    states = [[f"{n} {t}" for t in range(len(paid))] for n, paid in enumerate(rewards)]
    totals, lengths = torch.tensor([*map(sum, rewards)]), torch.tensor([*map(len, rewards)])
    expected = multi_step_advantages(totals, lengths, centred_advantages)
    assert torch.allclose(gigpo_advantages(rewards, states, 0.9, 1, centred_advantages), expected)


def test_step_credit_needs_one_seat():
    with pytest.raises(UserError, match="single seat"):
        trainer("werewolf-wolves", {"algo.credit": "step", "rollout.prompts": 1}).step()
