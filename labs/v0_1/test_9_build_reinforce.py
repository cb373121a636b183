"""Graded tests for the REINFORCE build. Each takes one of your stages as its argument."""

import gymnasium as gym
import torch
from torch import nn

from agentrl_lab.course.expect import expect, require
from agentrl_lab.course.expect_updates import Recorder, expect_short_run, expect_to_learn
from agentrl_lab.course.grading import trains
from agentrl_lab.course.toy_envs import Corridor, constant_policy


def test_an_episode_is_kept_step_by_step(play_episode):
    for env in Corridor(3), Corridor(3, truncates=True):
        observations, actions, rewards = play_episode(env, constant_policy(0.5))
        late = "You kept the observation after each action. Keep the one before it."
        expect(observations, [[0], [1], [2]], "the observations", {late: [[1], [2], [3]]})
        expect(actions, env.actions, "the actions that the environment got")
        expect(rewards, [1, 2, 3], "the rewards")
        require(isinstance(observations, torch.Tensor), "Return the observations as a tensor.")
        require(getattr(actions, "dtype", None) == torch.long, "Actions are a tensor of integers.")


def test_actions_are_sampled(play_episode):
    torch.manual_seed(0)
    play_episode(env := Corridor(400), constant_policy(0.75))
    greedy = {"You took the likeliest action. Sample it, or the policy never explores.": 1.0}
    expect(sum(env.actions) / 400, 0.75, "the share of an action of chance 0.75", greedy, atol=0.08)


def test_the_gradient(reinforce_update):
    torch.manual_seed(0)
    policy = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 3))
    observations, actions = torch.randn(5, 2), torch.tensor([0, 2, 1, 1, 2])
    episodes = [
        (observations[:3], actions[:3], [1.0, 0.0, 4.0]),
        (observations[3:], actions[3:], [-2.0, 2.0]),
    ]

    def loss(weights, whitened=True, log=True):
        weights = torch.tensor(weights, dtype=torch.float32)
        if whitened:
            weights = (weights - weights.mean()) / weights.std(correction=0)
        scores = (lambda x: x.log_softmax(-1)) if log else (lambda x: x.softmax(-1))
        return lambda model: -(scores(model(observations))[range(5), actions] * weights).mean()

    returns = [2, 2, 4, -1, 2]
    mistakes = {
        "Your returns run on from one episode into the next.": loss([1.875, 1.75, 3.5, -1, 2]),
        "You weighted each action by its own reward. Use its return.": loss([1, 0, 4, -2, 2]),
        "You did not discount the returns.": loss([5, 4, 4, 0, 2]),
        "You did not whiten the weights.": loss(returns, whitened=False),
        "You whitened each episode alone. Whiten them together.": loss(
            [-(0.5**0.5), -(0.5**0.5), 2**0.5, -1, 1]
        ),
        "You used probabilities. Use log-probabilities.": loss(returns, log=False),
    }
    optimizer = Recorder(policy)
    for _ in range(2):
        reinforce_update(policy, optimizer, episodes, 0.5)
    optimizer.expect(2, loss(returns), mistakes)


def test_the_mean_over_episodes(greedy_return):
    for truncates in (False, True):
        got = greedy_return(env := Corridor(3, truncates), constant_policy(0.6), 10)
        mistakes = {
            "You returned the sum, not the mean.": 60,
            "You took a step's mean.": 2,
        }
        expect(got, 6, "10 episodes with the rewards 1, 2 and 3", mistakes)
        require(env.actions == [1] * 30, "Take the likeliest action at every step. Do not sample.")


def test_two_steps(train_reinforce):
    first, _ = expect_short_run(train_reinforce, "train_reinforce")
    require(8 < first < 80, f"An untrained policy's mean total is near 20. You logged {first:.3g}.")
    policy = train_reinforce(gym.make("CartPole-v1"), lambda _: None, steps=1)
    require(policy(torch.zeros(4)).shape == (2,), "The policy must turn 4 inputs into 2 logits.")


@trains
def test_it_solves_cartpole(train_reinforce):
    expect_to_learn(train_reinforce, "train_reinforce")
