"""From episodes' rewards to an advantage for every token that the model wrote.

In GRPO every token of an episode gets (reward - group mean) / group deviation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from agentrl_lab.algos.groups import (
    centred_advantages,
    group_norm_advantages,
    leave_one_out_advantages,
)
from agentrl_lab.algos.steps import gigpo_advantages
from agentrl_lab.algos.tokens import token_gae, token_rewards, whiten_tokens
from agentrl_lab.algos.turns import divide_by_length, multi_step_advantages, turn_advantages
from agentrl_lab.errors import UserError, require_choices
from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.rl.methods import checked
from agentrl_lab.rollout.trajectory import Episode


@dataclass(frozen=True)
class Advantages:
    """Attributes:
    estimator: from rewards to advantages, both (groups, episodes). None keeps the rewards, as
        PPO does, whose critic is the baseline.
    whiten: also scale the advantages of all a step's tokens to mean 0 and deviation 1.

    The others are the settings of the same names in the config's `algo` section.
    """

    estimator: Callable[[Tensor], Tensor] | None = group_norm_advantages
    whiten: bool = False
    credit: Literal["episode", "turn", "step"] = "episode"
    step_gamma: float = 0.95
    step_weight: float = 1.0
    divide_by_length: bool = False
    gamma: float = 1.0
    lam: float = 1.0

    def __post_init__(self) -> None:
        require_choices(self)

    def of_replies(self, group: Sequence[Episode]) -> Tensor:
        """Compare one task's episodes. (replies,): episode after episode, and seat after seat."""
        if self.credit == "step" and len(group) > 1:
            return self._by_steps(group)
        if any(episode.seat_rewards for episode in group):
            return self._by_seats(group)
        return self._by_rewards([e.rewards for e in group], [e.reply_turns for e in group])

    def of_tokens(
        self,
        batch: RolloutBatch,
        of_replies: Tensor,
        values: Tensor | None = None,
        kl: Tensor | None = None,
        kl_coef: float = 0.0,
    ) -> tuple[Tensor, Tensor]:
        """The advantages, and the critic's targets. Both are (rows, tokens)."""
        actions, ends = batch.tokens.actions, batch.reply_ends
        if values is None and kl is None and self.gamma == 1:
            # Each token gets its reply's advantage.
            reply = (ends.flatten().cumsum(dim=0).view_as(ends) - ends.long())[actions]
            advantages = returns = torch.zeros_like(batch.log_probs).masked_scatter(
                actions, of_replies[reply].float()
            )
        else:
            advantages, returns = self._by_gae(batch, of_replies, values, kl, kl_coef)
        return whiten_tokens(advantages, actions) if self.whiten else advantages, returns

    def _by_rewards(self, rewards: list[list[float]], turns: list[list[int]]) -> Tensor:
        """From each episode's reward in every turn, and the turn of each reply."""
        n_replies = torch.tensor([len(own) for own in turns])
        if self.estimator and len(rewards) < 2:
            return torch.zeros(int(n_replies.sum()))  # there is nothing to compare with
        totals = torch.tensor([sum(each) for each in rewards])
        if self.credit == "turn":
            table = turn_advantages(rewards, self._compare)
            advantages = torch.cat([row[own] for row, own in zip(table, turns, strict=True)])
        elif (n_replies == 1).all():
            advantages = self._compare(totals[None])[0]
        else:
            advantages = multi_step_advantages(totals, n_replies, self._compare)
        return divide_by_length(advantages, n_replies) if self.divide_by_length else advantages

    def _by_seats(self, group: Sequence[Episode]) -> Tensor:
        """Seats have rewards of their own, so each is compared with itself in other episodes."""
        found: dict[tuple[int, str], Tensor] = {}
        for seat in dict.fromkeys(seat for episode in group for seat in episode.seats):
            members = {n: episode for n, episode in enumerate(group) if seat in episode.all_seats}
            turns = [episode.turns_of(seat) for episode in members.values()]
            advantages = self._by_rewards([e.rewards_of(seat) for e in members.values()], turns)
            for n, own in zip(members, advantages.split([*map(len, turns)]), strict=True):
                found[n, seat] = own
        return torch.cat([found[n, seat] for n, e in enumerate(group) for seat in e.seats])

    def _by_steps(self, group: Sequence[Episode]) -> Tensor:
        if any(len(episode.seats) != 1 or episode.seat_rewards for episode in group):
            raise UserError("algo.credit=step needs an environment with a single seat.")
        states = [[s for piece in e.trajectories for s in piece.observations] for e in group]
        rewards, n_replies = [e.rewards for e in group], torch.tensor([*map(len, states)])
        found = gigpo_advantages(rewards, states, self.step_gamma, self.step_weight, self._compare)
        return divide_by_length(found, n_replies) if self.divide_by_length else found

    def _by_gae(
        self,
        batch: RolloutBatch,
        of_replies: Tensor,
        values: Tensor | None,
        kl: Tensor | None,
        kl_coef: float,
    ) -> tuple[Tensor, Tensor]:
        actions, zeros = batch.tokens.actions, torch.zeros_like(batch.log_probs)
        # Per-token rewards whose reward-to-go at each reply equals that reply's advantage. A row's
        # last reply gets its advantage, and each earlier one gets the difference from the next.
        last = batch.reply_ends.sum(dim=1).cumsum(dim=0) - 1
        differences = (of_replies - of_replies.roll(-1)).index_fill(0, last, 0.0)
        rewards = zeros.masked_scatter(batch.reply_ends, differences)
        rewards += token_rewards(of_replies[last], zeros if kl is None else kl, actions, kl_coef)
        # With every value 0 and λ = 1, GAE is the plain discounted return.
        values, lam = (zeros, 1.0) if values is None else (values, self.lam)
        found, used = zeros.clone(), actions.any(dim=0)  # GAE loops over the columns
        found[:, used] = token_gae(
            rewards[:, used], values[:, used], actions[:, used], self.gamma, lam
        )
        return found, found + values

    def _compare(self, rewards: Tensor) -> Tensor:
        if self.estimator in (group_norm_advantages, centred_advantages, leave_one_out_advantages):
            return self.estimator(rewards)
        return checked(self.estimator, rewards) if self.estimator else rewards
