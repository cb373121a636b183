import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.algos.advantages import gae
from agentrl_lab.algos.estimators import ESTIMATORS, estimator_name
from agentrl_lab.algos.groups import centred_advantages, leave_one_out_advantages
from agentrl_lab.algos.tokens import token_gae
from tests.practice import token_advantages

numbers = st.integers(-500, 500).map(lambda n: n / 100)


def advantages(name, rewards):
    """Of one group whose replies are a token each, with a critic that says 0."""
    mask = torch.ones(len(rewards), 1, dtype=torch.bool)
    return token_advantages(name, torch.tensor([rewards]), mask, torch.zeros(mask.shape))[0][:, 0]


@pytest.mark.parametrize(
    ("name", "spellings", "winner", "loser"),
    [
        ("gae", ["ppo", "PPO"], 1.732, -0.577),
        ("reinforce", ["REINFORCE++", "reinforce_pp"], 1.732, -0.577),
        ("reinforce_baseline", ["reinforce++-baseline", "reinforce_pp_baseline"], 1.732, -0.577),
        ("rloo", ["RLOO"], 1, -0.333),
        ("group_norm", ["grpo"], 1.5, -0.5),
        ("dr_grpo", ["Dr. GRPO", "dr-grpo"], 0.75, -0.25),
    ],
)
def test_openrlhfs_names_and_values(name, spellings, winner, loser):
    assert {estimator_name(spelling) for spelling in [name, *spellings]} == {name}
    found = advantages(name, [1.0, 0, 0, 0]).tolist()
    assert found == pytest.approx([winner, loser, loser, loser], abs=1e-3)


@pytest.mark.parametrize("name", ESTIMATORS)
@given(reward=numbers, samples=st.integers(2, 16))
def test_equal_rewards_teach_nothing(name, reward, samples):
    assert not advantages(name, [reward] * samples).any()


@given(st.lists(numbers, min_size=2, max_size=16))
def test_rloo_is_dr_grpo_rescaled(rewards):
    rewards, n = torch.tensor([rewards]), len(rewards)
    scaled = centred_advantages(rewards) * n / (n - 1)
    assert torch.allclose(leave_one_out_advantages(rewards), scaled, atol=1e-5)


def test_padding_does_not_leak_into_gae():
    rewards, values = torch.tensor([[0.0, 1, 0]]), torch.tensor([[0.0, 0, 100]])
    found = token_gae(rewards, values, torch.tensor([[True, True, False]]), 1.0, 0.95)
    assert found[0].tolist() == pytest.approx([0.95, 1, 0])


@given(
    st.lists(st.tuples(numbers, numbers, st.booleans()), max_size=12),
    st.floats(0, 1),
    st.floats(0, 1),
)
def test_token_gae_is_gae_on_the_actions_alone(tokens, gamma, lam):
    rewards, values, mask = torch.tensor([(1.0, 2.0, True), *tokens]).T[:, None]
    mask = mask.bool()
    own_rewards, own_values = rewards[mask][:, None], values[mask][:, None]
    last = (torch.arange(len(own_values)) == len(own_values) - 1)[:, None]
    plain = gae(own_rewards, own_values, own_values.roll(-1, 0), last, last, gamma, lam)
    assert torch.allclose(
        token_gae(rewards, values, mask, gamma, lam)[mask], plain[:, 0], atol=1e-4
    )
