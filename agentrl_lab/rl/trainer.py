"""The RL loop for language models. One step, in the order of this file:

    1. collect      play several episodes of each task: a group
    2. score        give each episode its reward
    3. advantages   compare each episode with the rest of its group
    4. loss         raise the log-probability of tokens with a positive advantage, lower the others'
    5. update       take an optimiser step

By default this is GRPO (Shao et al., 2024), and a critic makes it PPO. The defaults depart from
that paper in two ways: there is no KL penalty, and every token weighs the same, where the paper
weighs every episode the same.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Literal

import torch
from torch import Tensor

from agentrl_lab.algos.kl import adapt_kl_coef
from agentrl_lab.algos.losses import clipped_value_loss
from agentrl_lab.algos.tokens import loss_weights
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.errors import UserError, require_positive
from agentrl_lab.lm.fast.packing import split_for
from agentrl_lab.lm.policy import Policy, Reference
from agentrl_lab.lm.values import Critic
from agentrl_lab.rl.advantages import Advantages
from agentrl_lab.rl.batch import Experience, RolloutBatch
from agentrl_lab.rl.loss import CISPOLoss, ClippedLoss, FunctionLoss, KLPenalty, PolicyLoss, Teacher
from agentrl_lab.rollout.rollouts import Rollouts
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.utils.progress import showing_progress


class RLTrainer(Trainer):
    def step(self) -> dict[str, float]:
        # 1 and 2. Collect and score.
        sampled = self.rollouts.for_step(self.policy, self.steps_done + 1)
        metrics, smallest = sampled.metrics, 2 if self.needs_groups else 1
        if groups := [g for g in sampled.groups if len(g) >= smallest and any(e.seats for e in g)]:
            metrics |= self.learn(groups)
        elif not sampled.groups:  # a filter kept none
            metrics["idle_groups"] = 1.0
        self.episodes, self.steps_done = sampled.episodes, self.steps_done + 1
        return metrics

    def learn(self, groups: list[list[Episode]]) -> dict[str, float]:
        # 3. Advantages.
        of_replies = [self.advantages.of_replies(group) for group in groups]
        experience = self.make_experience([e for g in groups for e in g], torch.cat(of_replies))

        # 4 and 5, once for each minibatch.
        updates: list[dict[str, float]] = []
        for _ in range(self.epochs):
            for rows in experience.rollouts.shuffled_rows(groups).chunk(self.minibatches):
                # Until the first update, the policy is its own old policy.
                fixed = experience if any(updates) else replace(experience, old_log_probs=None)
                updates.append(self.update(fixed, rows))

        names = dict.fromkeys(name for update in updates for name in update)
        metrics = {name: fmean(u[name] for u in updates if name in u) for name in names}
        if self.needs_groups:
            metrics["idle_groups"] = sum(not each.any() for each in of_replies) / len(groups)
        if experience.reference_log_probs is not None:
            metrics["kl"] = experience.rollouts.kl(experience.reference_log_probs)
        if (kl := self.kl) and kl.target:
            metrics["kl_coef"] = kl.coef
            self.network.kl_coef.fill_(adapt_kl_coef(kl.coef, metrics["kl"], kl.target, kl.rate))
        return metrics

    def make_experience(self, episodes: list[Episode], of_replies: Tensor) -> Experience:
        """The episodes as tensors, with an advantage for each token. Plain GRPO skips each `if`."""
        model, size, kl = self.policy.model, self.micro_batch_tokens, self.kl
        batch = RolloutBatch.of(
            episodes, model.device, self.rollouts.temperature, self.unit, self.mask_observations
        )
        batch = replace(batch, is_stale=self.is_stale)
        old = reference = values = divergences = None
        if self.epochs * self.minibatches > 1:
            is_own = batch.is_sampled and not self.rollouts.pipeline  # sampled by these weights
            old = batch.log_probs if is_own else batch.log_probs_under(model, size)
        if self.reference:
            with self.reference.model() as starting_model:
                reference = batch.log_probs_under(starting_model, size)
            if kl and kl.coef and kl.where == "reward":
                divergences = kl.estimate(batch.log_probs, reference, batch.tokens.actions)
        if critic := self.critic:
            parts = batch.tokens.split(size)
            values = batch.per_token(lambda _, micro: critic(micro.ids, micro.attention), parts)
        advantages, returns = self.advantages.of_tokens(
            batch, of_replies.to(model.device), values, divergences, kl.coef if kl else 0.0
        )
        return Experience(batch, advantages, returns, old, values, reference)

    def update(self, experience: Experience, rows: Tensor) -> dict[str, float]:
        """One optimiser step on these rows, with the gradient accumulated over micro-batches."""
        batch, model, kl = experience.rollouts, self.policy.model, self.kl
        weights = torch.zeros_like(experience.advantages)
        weights[rows] = loss_weights(batch.tokens.actions[rows], self.loss.reduction)
        has_other_terms = (kl and kl.coef) or self.loss.entropy_coef or self.critic or self.teacher
        if type(self.loss) in (ClippedLoss, CISPOLoss) and not has_other_terms:
            # With no advantage and no other term, a row's gradient is zero. Skip the work.
            rows = rows[experience.advantages[rows].any(dim=1)]
        if not len(rows):
            return {}

        # 4. Loss.
        self.network.zero_grad()
        totals: Counter[str] = Counter()
        parts = split_for(model, batch.tokens, self.micro_batch_tokens, rows)
        for at, micro in showing_progress("micro-batch", parts):
            logits = batch.logits(model, at, micro)
            losses, metrics = self.loss(logits, experience, at, kl)
            if self.teacher:
                divergences = self.teacher.losses(logits, batch, at, micro)
                losses = self.teacher.reward_weight * losses + divergences
                metrics["teacher_kl"] = divergences[micro.actions]
            del logits  # the largest tensor by far, which the backward pass can now free
            self.backward((losses * weights[at]).sum())
            if self.critic and experience.old_values is not None:
                values, old = self.critic(micro.ids, micro.attention), experience.old_values[at]
                losses = clipped_value_loss(values, old, experience.returns[at], self.value_clip)
                self.backward((losses * weights[at]).sum())
                metrics["value_loss"] = losses[micro.actions]
            totals.update({name: each.sum().item() for name, each in metrics.items()})

        # 5. Update.
        grad_norm = self.apply_gradients(self.max_grad_norm, *self.network.children())
        n_tokens = int(batch.tokens.actions[rows].sum())
        return {name: total / n_tokens for name, total in totals.items()} | {"grad_norm": grad_norm}

    # The algorithm ends here. What follows sets it up and saves it.

    def __init__(
        self,
        policy: Policy,
        rollouts: Rollouts,
        *,
        optimizer: torch.optim.Optimizer,
        loss: PolicyLoss | Callable[..., Tensor] | None = None,
        advantages: Advantages | None = None,
        kl: KLPenalty | None = None,
        critic: Critic | None = None,
        teacher: Teacher | None = None,
        epochs: int = 1,
        minibatches: int = 1,
        max_grad_norm: float = 1.0,
        micro_batch_tokens: int = 1024,
        value_clip: float = 0.5,
        unit: Literal["trajectory", "turn"] = "trajectory",
        mask_observations: bool = True,
    ) -> None:
        """`loss` may be a function of `(log_probs, old_log_probs, advantages, mask)`.

        The plain values are the settings of the same names in the config's `algo` and `optim`.
        """
        self.policy, self.rollouts, self.critic, self.teacher = policy, rollouts, critic, teacher
        loss = loss or ClippedLoss()
        self.loss = loss if isinstance(loss, PolicyLoss) else FunctionLoss(function=loss)
        self.advantages = advantages or (Advantages(None, whiten=True) if critic else Advantages())
        self.epochs, self.minibatches, self.max_grad_norm = epochs, minibatches, max_grad_norm
        self.micro_batch_tokens, self.value_clip = micro_batch_tokens, value_clip
        self.unit, self.mask_observations = unit, mask_observations
        require_positive(self, "epochs", "minibatches", "max_grad_norm", "micro_batch_tokens")
        self.is_stale = bool(rollouts.pipeline and rollouts.pipeline.staleness)
        only_distils = teacher and not teacher.reward_weight
        self.needs_groups = bool(self.advantages.estimator) and not only_distils
        if self.needs_groups and rollouts.group_size < 2:
            raise UserError("group_size must be at least 2 for a group to have a baseline.")
        if teacher and not teacher.knows_tokens_of(policy):
            raise UserError(
                "The teacher has another tokenizer than the policy, so their probabilities are for "
                "different tokens. Choose a teacher of the same family."
            )
        self._kl, self.reference = kl, Reference(policy) if kl else None
        network = torch.nn.ModuleDict(
            {"policy": policy.model} | ({"critic": critic} if critic else {})
        )
        # A buffer, so that a checkpoint keeps it when it adapts.
        network.register_buffer("kl_coef", torch.tensor(float(kl.coef if kl else 0)))
        super().__init__(network, optimizer, *network.children())

    @property
    def kl(self) -> KLPenalty | None:
        return self._kl and replace(self._kl, coef=self.network.kl_coef.item())

    def save(self, folder: str | Path) -> None:
        self.policy.save(folder)

    def history(self, step: int) -> list[Tensor]:
        league, curriculum = self.rollouts.league, self.rollouts.curriculum
        return league.history(step) if league else curriculum.history() if curriculum else []

    def replay(self, history: list[Tensor]) -> None:
        if keeper := self.rollouts.league or self.rollouts.curriculum:
            keeper.replay(history)

    def close(self) -> None:
        self.rollouts.close()
