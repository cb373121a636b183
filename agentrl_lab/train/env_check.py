"""Play a few episodes of an environment with no training, and say what is wrong with it."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from agentrl_lab.base.splits import load_data
from agentrl_lab.data.identity import digest
from agentrl_lab.envs.lifecycle import opening_turn
from agentrl_lab.envs.protocol import PaysAtLimit
from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rl.advantages import Advantages
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rollout.metrics import by_task, require_some, summarise_sources
from agentrl_lab.rollout.rollouts import Rollouts
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.train.builder import rl_evaluator
from agentrl_lab.train.resolve import load_config
from agentrl_lab.train.reward_check import check_rewards
from agentrl_lab.utils.log import log
from agentrl_lab.utils.plugins import forget_files

SAMPLES = 4
LIMITS = {
    "truncated": "had a reply cut short. Raise rollout.max_new_tokens",
    "turn_limit": "met rollout.max_turns. Check that the environment ends by asking nobody",
    "context_limit": "ran out of context. Raise rollout.max_context, or use `new_context`",
    "dropped": "were dropped, and would not be trained on",
    "unplayed": "gave the model no turn. The prompt is too long, or reset() asks nobody",
}


def check_env(source: str, overrides: Mapping[str, Any], *, n_tasks: int) -> list[str]:
    """Return the doubts. A fault that would stop training raises, as it would there."""
    if source.endswith(".py"):
        source, overrides = "rlvr", {"env": source, **overrides}
    config = load_config(source, overrides)
    if not isinstance(config, RLConfig):
        raise UserError(f"trainer={config.trainer} has no environment of text to check.")
    samples = config.rollout.samples if "rollout.samples" in overrides else SAMPLES
    config = config.model_copy(update={"eval": config.eval.model_copy(update={"judge": None})})
    forget_files()
    torch.manual_seed(config.seed)
    evaluator = rl_evaluator(config, load_data(config))
    policy, rollouts = evaluator.policy, evaluator.rollouts
    assert isinstance(policy, Policy)
    check_rewards(config, policy, rollouts)
    rollouts.tasks_per_step, rollouts.group_size = n_tasks, max(2, samples)
    tasks = rollouts.tasks_for_step(1)
    before = copy.deepcopy([task.info for task in tasks])
    repeated = [task for task in tasks for _ in range(rollouts.group_size)]
    episodes = rollouts.play(
        policy, repeated, Sampling(rollouts.max_new_tokens, rollouts.temperature)
    )
    require_some(episodes)
    figures = summarise_sources(episodes, rollouts.group_size)
    doubts = list(_doubts(config, rollouts, episodes, figures))
    if digest(before) != digest([task.info for task in tasks]):
        doubts.append(
            "The environment changes `task.info`, which a group's episodes share. Copy it."
        )

    shown = max((episode for episode in episodes if episode.is_usable), key=lambda e: e.reward)
    log.info("\n".join(["", *_with_mask(shown, policy.chat), ""]))
    listed = ", ".join(
        f"{name} {value:.3g}" for name, value in figures.items() if value or name == "reward"
    )
    log.info(
        f"Played {len(episodes)} episodes of {len(tasks)} tasks with {config.model}: {listed}."
    )
    log.info("\n".join(f"Warning: {doubt}" for doubt in doubts) or "No problem was found.")
    return doubts


def _doubts(
    config: RLConfig, rollouts: Rollouts, episodes: list[Episode], figures: dict[str, float]
) -> Iterator[str]:
    groups = [group for group in by_task(episodes, rollouts.group_size) if group]
    if not any(Advantages(credit=config.algo.credit).of_replies(group).any() for group in groups):
        yield (
            "Within every group the rewards are equal, so there is nothing to learn from. "
            "Either the reward ignores the replies, or this model never succeeds or never fails."
        )
    for name, what_happened in LIMITS.items():
        if share := figures.get(name):
            yield f"{share:.0%} of the episodes {what_happened}."
    cut = [episode for episode in episodes if episode.is_usable and episode.end != "done"]
    if not config.paid_reward and any(not isinstance(episode.env, PaysAtLimit) for episode in cut):
        yield "An episode that meets a limit gets no final reward. To pay it, add on_limit(limit)."
    asked = {seat for episode in episodes for seat in episode.seats}
    if strangers := {seat for episode in episodes for seat in episode.seat_rewards} - asked:
        yield (
            f"seat_rewards pays {sorted(strangers)}, but the seats that reply are {sorted(asked)}."
        )

    openings = [opening_turn(rollouts.env_for, groups[0][0].task) for _ in range(3)]
    if any(turn.reward or turn.seat_rewards for turn in openings):
        yield "reset() returns a reward, which is ignored. Only step() and on_limit() can pay."
    if any(turn.ask != openings[0].ask for turn in openings):
        yield (
            "Episodes of one task begin differently, so a group compares luck as well as play. "
            "Seed the environment from its task."
        )
    if all(_shows_the_truth(group[0]) for group in groups):
        yield "The first prompt holds the ground truth, which the query does not."


def _shows_the_truth(episode: Episode) -> bool:
    first, task = episode.trajectories[0], episode.task
    prompt = " ".join(message["content"] for message in first.messages[: first.reply_places[0]])
    return task.ground_truth not in task.query and task.ground_truth in prompt


def _with_mask(episode: Episode, chat: Chat) -> Iterator[str]:
    yield f"The best episode, on {episode.task.source}. Only tokens with loss mask 1 are trained."
    for name, seat in episode.seats.items():
        rewards = episode.rewards_of(name)
        for piece in seat.pieces:
            yield f"-- seat {name}" + ("" if piece is seat.pieces[0] else ", in a new context")
            texts = piece.spelled(chat)
            for turn, read, written in zip(piece.turns, texts[::2], texts[1::2], strict=True):
                yield f"  mask 0  {read!r}"
                yield f"  mask 1  {written!r}   turn {turn + 1}, reward {rewards[turn]:g}"
        yield f"  total reward {sum(rewards):g}"
