"""Small functions that lab v0.5 gives the learner, and so no graded test covers."""

import pytest
import torch

from agentrl_lab.algos.steps import group_by_state
from agentrl_lab.algos.turns import divide_by_length
from agentrl_lab.rollout.masks import with_observations
from agentrl_lab.tasks.werewolf.rules import MAX_ROUNDS, winning_side


def test_equal_states_share_a_group():
    assert group_by_state(["b", "a", "b", "c"]) == [[0, 2], [1], [3]]


def test_each_advantage_is_divided_by_its_own_episodes_length():
    shares = divide_by_length(torch.tensor([5.0, 2.0, 6.0]), torch.tensor([1, 0, 2]))
    assert shares.tolist() == [5, 1, 3]


@pytest.mark.parametrize(("mask", "want"), [("00110010", "00111110"), ("00", "00"), ("", "")])
def test_the_wrong_mask_runs_from_the_first_action_to_the_last(mask, want):
    assert with_observations([each == "1" for each in mask]) == [each == "1" for each in want]


@pytest.mark.parametrize(
    ("living", "rounds", "winner"),
    [
        ("villager witch", MAX_ROUNDS, "good_guy"),
        ("werewolf seer", 1, "werewolf"),
        ("werewolf seer witch", MAX_ROUNDS - 1, None),
        ("werewolf seer witch", MAX_ROUNDS, "werewolf"),
    ],
)
def test_who_wins(living, rounds, winner):
    assert winning_side(living.split(), rounds) == winner
