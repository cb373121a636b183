"""Two cheap ways to get a gain without RL. A result should be read beside both.

A logit bias changes one number and no weight. Rejection sampling imitates the starting model's
best episodes. Where either matches RL, the task did not need RL.
"""

import random
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import fmean

import torch
from torch import Tensor

from agentrl_lab.data import Task
from agentrl_lab.lm.fast.packing import split_for
from agentrl_lab.lm.policy import Policy
from agentrl_lab.rl import Advantages, RLTrainer, Rollouts
from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.rollout.metrics import by_task
from agentrl_lab.rollout.trajectory import Episode

AMOUNTS = (0.5, 1.0, 2.0, 4.0)
GROUP_SIZE = 4  # episodes of each task, from which the slopes are estimated


@dataclass(frozen=True)
class LogitBias:
    """An amount to add to one token's logit, wherever the model writes."""

    token: int
    amount: float

    @contextmanager
    def on(self, policy: Policy) -> Iterator[Tensor]:
        """Within the block, the policy has this bias. Yields the biases of all tokens."""
        head = policy.model.get_output_embeddings()
        own = head.bias
        biases = head.weight.new_zeros(len(head.weight)) if own is None else own.detach().clone()
        biases[self.token] += self.amount
        head.bias = torch.nn.Parameter(biases)
        try:
            yield head.bias
        finally:
            head.bias = own


def best_logit_bias(
    policy: Policy,
    rollouts: Rollouts,
    tasks: Sequence[Task],
    temperature: float = 0.0,
    n_tokens: int = 3,
) -> LogitBias:
    """The bias with the highest mean reward on these tasks, which must be training tasks.

    Trying every token would cost far more than RL. This tries each of `AMOUNTS` on the `n_tokens`
    tokens with the steepest slopes. It also tries no bias, which wins a tie.
    """
    slopes = bias_slopes(policy, rollouts, tasks)
    candidates = [LogitBias(0, 0.0)] + [
        LogitBias(token, amount if slopes[token] > 0 else -amount)
        for amount in AMOUNTS
        for token in slopes.abs().topk(n_tokens).indices.tolist()
    ]

    def mean_reward(bias: LogitBias) -> float:
        with bias.on(policy), torch.random.fork_rng(devices=[]):  # the same luck for each
            return rollouts.evaluate(policy, tasks, temperature=temperature)["reward"]

    return max(candidates, key=mean_reward)


def bias_slopes(policy: Policy, rollouts: Rollouts, tasks: Sequence[Task]) -> Tensor:
    """(vocabulary,): the policy gradient with respect to each token's bias, up to a factor."""
    played = rollouts.play_held_out(policy, tasks, temperature=1.0, samples=GROUP_SIZE)
    episodes, advantages = list[Episode](), []
    for group in by_seat(by_task(played, GROUP_SIZE)):
        episodes += group
        for episode in group:
            advantage = episode.reward - fmean(other.reward for other in group)
            advantages += [advantage] * len(episode.trajectories)  # one for each row of the batch
    model = policy.model
    batch, weights = RolloutBatch.of(episodes, model.device), torch.tensor(advantages)
    weights = weights.to(model.device)
    with LogitBias(0, 0.0).on(policy) as biases:
        slopes = torch.zeros_like(biases)
        if weights.any():
            for at, micro in split_for(model, batch.tokens, 2048, weights.nonzero()[:, 0]):
                log_probs = batch.logits(model, at, micro).log_probs().sum(dim=1)
                slopes += torch.autograd.grad(weights[at[0]] @ log_probs, biases)[0]
    return slopes


def by_seat(groups: Iterable[Sequence[Episode]]) -> Iterator[Sequence[Episode]]:
    """Where seats are paid by name, each gets a group of its own, with only its own replies.

    In self-play one seat's win is another's loss, so whole episodes all have the same reward.
    """
    for group in groups:
        if not any(episode.seat_rewards for episode in group):
            yield group
            continue
        for seat in dict.fromkeys(seat for episode in group for seat in episode.seats):
            yield [
                replace(e, seats={seat: e.seats[seat]}, rewards=e.rewards_of(seat), seat_rewards={})
                for e in group
                if seat in e.seats
            ]


def best_episodes(group: Sequence[Episode]) -> list[Episode]:
    """Those with the group's highest reward, or none if all failed alike."""
    rewards = [episode.reward for episode in group]
    best = max(rewards, default=0.0)
    is_worth_keeping = best > min([0.0, *rewards])
    return [episode for episode in group if is_worth_keeping and episode.reward == best]


def rejection_sampling(trainer: RLTrainer, steps: int) -> None:
    """Train an unused trainer's policy by one round of rejection sampling, in place of RL.

    It gets what `steps` steps of RL would: the same tasks, as many episodes and updates, and the
    same optimiser. All episodes are played before the first update. The loss is SFT's, on the
    written tokens of each group's best episodes.
    """
    policy, rollouts = trainer.policy, trainer.rollouts
    groups = (g for step in range(steps) for g in rollouts.for_step(policy, step + 1).groups)
    kept = [episode for group in by_seat(groups) for episode in best_episodes(group)]
    random.Random(rollouts.seed).shuffle(kept)
    imitator = RLTrainer(
        policy,
        rollouts,
        optimizer=trainer.optimizer,
        loss=lambda log_probs, *_: -log_probs,
        advantages=Advantages(estimator=None),
        micro_batch_tokens=trainer.micro_batch_tokens,
    )
    for step in range(min(steps, len(kept))):
        imitator.learn([kept[step::steps]])
