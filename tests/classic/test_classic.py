import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from agentrl_lab.classic.bandits import Bandit, explore_with, play
from agentrl_lab.classic.experience import Runner, make_envs, new_agent, play_episodes
from agentrl_lab.classic.gridworld import GridWorld
from agentrl_lab.classic.planning import bellman_backup, policy_values, value_iteration
from agentrl_lab.classic.ppo import PPOSettings, prepare
from agentrl_lab.classic.tabular import estimate_values, q_learning
from agentrl_lab.errors import UserError

GRID = "AgentRL/GridWorld-v0"


@pytest.mark.parametrize(("epsilon", "share"), [(1.0, 0.2), (0.1, 0.9)])
def test_how_often_the_best_arm_is_pulled(epsilon, share):
    games = np.array([play(Bandit(), explore_with(epsilon), 2000, seed) for seed in range(10)])
    assert (games == Bandit().best_arm).mean() == pytest.approx(share, abs=0.03)


def test_the_grid_is_a_proper_gymnasium_environment():
    world = gym.make(GRID).unwrapped
    check_env(world)
    assert world.transitions.sum(axis=2) == pytest.approx(np.outer(world.walkable, np.ones(4)))


@pytest.mark.parametrize("layout", [["S.", "G"], ["..G"], ["S?G"], []])
def test_a_bad_layout_is_refused(layout):
    with pytest.raises(ValueError, match="layout"):
        GridWorld(layout)


def test_values_on_a_corridor():
    world = GridWorld(["S..G"], slip=0)
    values = value_iteration(world.transitions, world.rewards, 0.5, 1e-9)
    assert values.tolist() == [0.25, 0.5, 1, 0]


@pytest.mark.parametrize("method", ["monte_carlo", "td"])
def test_experience_agrees_with_planning(method):
    env = gym.make(GRID)
    world, rules = env.unwrapped, (env.unwrapped.transitions, env.unwrapped.rewards, 0.95)
    best = value_iteration(*rules, 1e-9)
    policy = bellman_backup(best, *rules).argmax(axis=1)
    assert policy_values(policy, *rules) == pytest.approx(best, abs=1e-6)
    history = estimate_values(
        env, policy, method, episodes=1500, step_size=0.05, gamma=0.95, seed=0
    )
    assert history[700:, world.start].mean() == pytest.approx(best[world.start], abs=0.04)


def test_q_learning_finds_the_way():
    world = GridWorld(["S.X", "..G"], slip=0)
    q_values = q_learning(world, episodes=200, epsilon=0.5, step_size=1, gamma=0.5, seed=0)[-1]
    assert q_values[0].max() == 0.25
    assert q_values[1, 1] == -1


@pytest.mark.parametrize("mode", ["sync", "vector_entry_point"])
def test_the_autoreset_step_is_not_experience(mode):
    envs = gym.make_vec("CartPole-v1", 1, mode, max_episode_steps=2)
    agent, runner = new_agent(envs), Runner(envs, seed=0)
    played = runner.collect(agent, 5)
    assert played.real[:, 0].tolist() == [True, True, False, True, True]
    assert runner.finished == [2, 2]
    samples = prepare(agent, played, PPOSettings(gamma=0.9))
    assert len(samples.actions) == 4
    # The time limit bootstraps from the episode's own last state, not from the next one's first.
    last_value = agent.value(played.next_observations[1, 0]).item()
    assert samples.returns[1].item() == pytest.approx(1 + 0.9 * last_value, abs=1e-5)


@pytest.mark.parametrize("env_id", ["CartPole-v1", "FrozenLake-v1", "Blackjack-v1", GRID])
def test_each_episode_ends_exactly_once(env_id):
    torch.manual_seed(0)
    envs = make_envs(env_id, 5)
    episodes = play_episodes(envs, new_agent(envs), seed=0)
    assert len(episodes) == 5
    for episode in episodes:
        ends = (episode.terminated | episode.truncated).tolist()
        assert ends == [False] * (len(ends) - 1) + [True]


@pytest.mark.parametrize(
    ("env_id", "cause"), [("Pendulum-v1", "Discrete"), ("CartPol", "CartPole")]
)
def test_an_unusable_environment_is_explained(env_id, cause):
    with pytest.raises(UserError, match=cause):
        make_envs(env_id, 1)
