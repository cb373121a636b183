import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rollout.selection import choose_balanced
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.train import train
from agentrl_lab.train.resolve import load_config
from tests.rollout.engine_checks import SMALL, new_trainer


@given(st.lists(st.booleans(), max_size=20), st.integers(1, 5))
def test_a_balanced_group_is_as_full_and_as_even_as_it_can_be(outcomes, half):
    pool = [Episode(Task("q", "a"), rewards=[float(won)]) for won in outcomes]
    kept = choose_balanced(pool, 2 * half, 0.5)
    wins = sum(episode.reward for episode in kept)
    assert len({id(episode) for episode in kept}) == len(kept) == min(2 * half, len(pool))
    assert min(wins, len(kept) - wins) == min(half, sum(outcomes), outcomes.count(False))


def test_filtering_trains_only_on_groups_that_differ():
    keys = {"selection.method": "filter", "rollout.samples": 2, "rollout.prompts": 6}
    trainer = new_trainer("rlvr", keys)
    sampled = trainer.rollouts.for_step(trainer.policy, 1)
    figures = sampled.metrics
    assert 1 < figures["rounds"] <= 4
    assert all(first.reward != second.reward for first, second in sampled.groups)
    assert len({episode.task for episode in sampled.episodes}) == 6 * figures["rounds"]
    assert sum(not e.set_aside for e in sampled.episodes) == 2 * len(sampled.groups)
    assert figures["sampled_tokens"] == sum(episode.n_actions for episode in sampled.episodes)


def test_filtering_gives_up_when_nothing_differs(tmp_path):
    keys = SMALL | {"selection.method": "filter", "reward": "0*answer", "steps": 1}
    (row,) = train("rlvr", keys, out=tmp_path, quiet=True).metrics
    assert (row["rounds"], row["groups"], row["idle_groups"]) == (4, 0, 1)


def test_balanced_sampling_reports_the_first_round_only():
    keys = {"selection.method": "balanced", "rollout.prompts": 6, "selection.max_rounds": 3}
    trainer = new_trainer("calculator", keys)
    sampled = trainer.rollouts.for_step(trainer.policy, 1)
    figures = sampled.metrics
    assert 24 < len(sampled.episodes) < 24 * figures["rounds"]
    assert figures["reward"] == pytest.approx(sum(e.reward for e in sampled.episodes[:24]) / 24)
    assert [len(group) for group in sampled.groups] == [4] * 6


def test_the_overlong_penalty_counts_only_what_the_model_wrote():
    keys = {"overlong.buffer": 40, "overlong.limit": 40, "overlong.factor": 2}
    trainer = new_trainer("calculator", keys)
    episodes = trainer.rollouts.for_step(trainer.policy, 1).episodes
    assert any(episode.scores["tool_calls"] for episode in episodes)
    for episode in episodes:
        charged = min(2, episode.n_actions / 20)
        assert episode.reward == pytest.approx(episode.scores["accuracy"] - charged)


def test_gspo_clips_whole_sequences():
    keys = {"algo.ratio": "sequence", "algo.epochs": 2, "optim.lr": 1e-3}
    keys |= {"algo.clip_low": 1e-6, "algo.clip_high": 1e-6, "reward": "length"}
    assert new_trainer("rlvr", keys).step()["clipped"] == 0.5  # none, and then all


@pytest.mark.parametrize(
    ("recipe", "keys", "message"),
    [
        ("rlvr", {"selection.keep": 3}, "multiple of 2"),
        ("rlvr", {"selection.method": "balanced", "selection.keep": 40}, "32 episodes"),
        ("rlvr", {"overlong.buffer": 57}, "limit of 56"),
        ("calculator", {"overlong.buffer": 4}, "overlong.limit"),
    ],
)
def test_settings_that_cannot_work_are_refused(recipe, keys, message):
    with pytest.raises(UserError, match=message):
        load_config(recipe, keys)
