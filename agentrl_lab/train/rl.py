"""The RL loop for language models: play episodes, work out advantages, update the policy.

`algo.estimator` makes it PPO, GRPO or one of their relatives. All use PPO's clipped loss. By
default there is no KL penalty and every token weighs the same, unlike in the GRPO paper.
"""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.algos.kl import adapt_kl_coef, kl_estimate
from agentrl_lab.algos.losses import clipped_policy_loss, clipped_value_loss
from agentrl_lab.algos.off_policy import correction_weights, sequence_log_ratios
from agentrl_lab.algos.preferences import win_rate
from agentrl_lab.algos.tokens import loss_weights, token_rewards
from agentrl_lab.envs.choice import choose_env
from agentrl_lab.lm.batch import Batch
from agentrl_lab.lm.chunks import in_chunks
from agentrl_lab.lm.logprobs import token_entropy
from agentrl_lab.lm.packing import split_for
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rollout.trajectory import Episode, as_records, pass_rates, summarise
from agentrl_lab.train import setup
from agentrl_lab.train.config import RLConfig
from agentrl_lab.train.credit import credit_replies
from agentrl_lab.train.experience import Experience, Index, Played
from agentrl_lab.train.judging import choose_judge, judge_scores, starting_scores
from agentrl_lab.train.rollouts import Rollouts
from agentrl_lab.train.splits import load_splits
from agentrl_lab.train.trainer import Outcome
from agentrl_lab.train.tuning import Tuning, apply_gradients, new_optimizer


class RLTrainer:
    def __init__(self, config: RLConfig, say: Callable[[str], None]) -> None:
        self.config, algo, judge = config, config.algo, choose_judge(config)
        self.estimator = ESTIMATORS[algo.estimator]
        self.tasks, self.held_out = load_splits(config.data, config.kind, config.eval.limit, say)
        self.metric = setup.choose_metric(config, judge, self.held_out)
        self.n_eval = len(self.held_out)
        setup.check_answers(config, self.tasks + self.held_out)
        make_env = choose_env(config, judge)
        referee = setup.new_referee(config)
        say(f"Loading {config.model}...")
        self.policy = setup.load_starting_policy(config)
        self.rollouts = Rollouts(config, self.policy, make_env, referee)

        self.network: Any = torch.nn.ModuleDict({"policy": self.policy.model})
        # A buffer, so that a checkpoint keeps it when it adapts.
        self.network.register_buffer("kl_coef", torch.tensor(algo.kl_coef))
        learners = [(self.policy.model, config.optim.lr)]
        self.critic = None
        if self.estimator.has_critic:
            reward_model = next(iter(referee.models.values()), None)
            self.critic = setup.new_critic(config, self.policy, reward_model)
            self.network["critic"] = self.critic
            learners.append((self.critic, config.chosen_critic_lr))
        self.tuning = Tuning(self.policy, config, keep_reference=algo.needs_reference)
        self.optimizer = new_optimizer(config.optim.name, *learners)
        self.opponent = starting_scores(self._play_held_out) if judge else None

    def step(self, step: int) -> Outcome:
        harvest, metrics = self.rollouts.for_step(self.tasks, step)
        smallest = 2 if self.estimator.within_group else 1
        if groups := [group for group in harvest.groups if len(group) >= smallest]:
            metrics |= self.learn(groups)
        elif self.config.selection.method == "filter":
            metrics["idle_groups"] = 1.0
        stored = step % self.config.rollout.store_every == 0
        return Outcome(metrics, as_records(harvest.episodes) if stored else [])

    def learn(self, groups: list[list[Episode]]) -> dict[str, float]:
        algo = self.config.algo
        credit = [credit_replies(group, algo) for group in groups]
        experience = self.prepare([e for group in groups for e in group], torch.cat(credit))

        n_rows, device = len(experience.advantages), self.policy.model.device
        updates = [
            self.update(experience, rows)
            for _ in range(algo.epochs)
            for rows in torch.randperm(n_rows).to(device).chunk(algo.minibatches)
        ]
        metrics = _means(updates)
        if self.estimator.within_group:
            metrics["idle_groups"] = sum(not each.any() for each in credit) / len(groups)
        if experience.reference_log_probs is not None:
            metrics["kl"] = experience.played.kl(experience.reference_log_probs)
        if algo.kl_target:
            metrics["kl_coef"] = kl_coef = self.network.kl_coef.item()
            adapted = adapt_kl_coef(kl_coef, metrics["kl"], algo.kl_target, algo.kl_rate)
            self.network.kl_coef.fill_(adapted)
        return metrics

    def prepare(self, episodes: list[Episode], credit: Tensor) -> Experience:
        """From the credit for each reply to an advantage for each of its tokens."""
        config, algo, model = self.config, self.config.algo, self.policy.model
        played = Played.of(episodes, model.device, per_turn=algo.unit == "turn")
        size = config.optim.micro_batch_tokens
        actions, temperature = played.batch.actions, config.rollout.temperature
        old = reference = values = None
        # With one update a step, the policy being updated still is the old policy.
        if algo.epochs * algo.minibatches > 1:
            old = played.log_probs_under(model, temperature, size)
        if algo.needs_reference:
            with self.tuning.reference() as starting_model:
                reference = played.log_probs_under(starting_model, temperature, size)
        if critic := self.critic:
            parts = played.batch.split(size)
            values = played.per_token(lambda _, micro: critic(micro.ids, micro.attention), parts)

        kl = torch.zeros_like(played.log_probs)
        if reference is not None and algo.kl_coef and algo.kl_in == "reward":
            kl = kl_estimate(played.log_probs, reference, actions, algo.chosen_kl_estimator)
        last, earlier = played.payments(credit.to(model.device))
        rewards = earlier + token_rewards(last, kl, actions, self.network.kl_coef.item())
        advantages, returns = self.estimator.advantages(
            rewards, values, actions, algo.gamma, algo.lam
        )
        return Experience(played, advantages, returns, old, values, reference)

    def update(self, experience: Experience, rows: Tensor) -> dict[str, float]:
        """One optimiser step on these rows, accumulated over micro-batches."""
        algo, optim, batch = self.config.algo, self.config.optim, experience.played.batch
        weights = torch.zeros_like(experience.advantages)
        weights[rows] = loss_weights(batch.actions[rows], algo.reduction)
        if not (algo.kl_coef or algo.entropy_coef or self.critic):
            # With no advantage and no other term, a row's gradient is zero. Skip the work.
            rows = rows[experience.advantages[rows].any(dim=1)]
        if not len(rows):
            return {}

        totals: Counter[str] = Counter()
        size, model = optim.micro_batch_tokens, self.policy.model
        # The critic reads every row in full, so sharing a prefix saves it no memory.
        parts = batch.split(size, rows) if self.critic else split_for(model, batch, size, rows)
        for at, micro in parts:
            losses, figures = self._policy_losses(experience, at, micro)
            (losses * weights[at]).sum().backward()
            if self.critic and experience.old_values is not None:
                losses = clipped_value_loss(
                    self.critic(micro.ids, micro.attention),
                    experience.old_values[at],
                    experience.returns[at],
                    algo.value_clip,
                )
                (losses * weights[at]).sum().backward()
                figures["value_loss"] = losses[micro.actions]
            totals.update({name: values.sum().item() for name, values in figures.items()})

        n_tokens = int(batch.actions[rows].sum())
        means = {name: total / n_tokens for name, total in totals.items()}
        return means | {"grad_norm": apply_gradients(self.optimizer, optim.max_grad_norm)}

    def _policy_losses(
        self, experience: Experience, at: Index, micro: Batch
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Each token's loss, and figures to log for each action."""
        algo, temperature = self.config.algo, self.config.rollout.temperature
        actions = micro.actions
        log_probs, logits = experience.played.score(self.policy.model, at, micro, temperature)
        old = (
            log_probs.detach() if experience.old_log_probs is None else experience.old_log_probs[at]
        )
        sampled = experience.played.log_probs[at]
        log_ratios = log_probs - old
        if algo.ratio == "sequence":
            log_ratios = sequence_log_ratios(log_probs, old, actions)[:, None].expand_as(old)
        losses = clipped_policy_loss(
            log_ratios, torch.zeros_like(old), experience.advantages[at], *algo.clip_range
        )
        weights = correction_weights(algo.correction, old, sampled, actions, *algo.correction_range)
        losses = losses * weights
        if experience.reference_log_probs is not None and algo.kl_coef and algo.kl_in == "loss":
            reference = experience.reference_log_probs[at]
            kl = kl_estimate(log_probs, reference, actions, algo.chosen_kl_estimator)
            losses = losses + self.network.kl_coef.item() * kl
        logits = logits if algo.entropy_coef else logits.detach()
        entropy = in_chunks(lambda part: token_entropy(part, temperature), logits)
        bonus = torch.zeros_like(losses).masked_scatter(actions, entropy)

        change = log_ratios[actions].expm1()
        figures = {
            "entropy": entropy,
            "clipped": (change < -algo.clip_low) | (change > algo.clip_high),
            "sampler_gap": (old - sampled)[actions].abs(),
        }
        if algo.correction != "none":
            figures["masked"] = weights[actions] == 0
        return losses - algo.entropy_coef * bonus, figures

    def evaluate(self) -> Outcome:
        episodes = self._play_held_out()
        metrics = summarise(episodes) | pass_rates(episodes, self.config.eval.samples)
        if self.opponent is not None:
            metrics["win_rate"] = win_rate(judge_scores(episodes), self.opponent)
        return Outcome(metrics, as_records(episodes, self.policy.chat))

    def save(self, folder: Path) -> None:
        self.tuning.save(folder)

    def load(self, folder: Path) -> None:
        self.tuning.load(folder)

    def close(self) -> None:
        self.rollouts.close()

    def _play_held_out(self) -> list[Episode]:
        config = self.config
        sampling = Sampling(config.rollout.max_new_tokens, config.eval.temperature)
        tasks = [task for task in self.held_out for _ in range(config.eval.samples)]
        return self.rollouts.play(tasks, sampling)


def _means(updates: list[dict[str, float]]) -> dict[str, float]:
    made = [update for update in updates if update]
    return {name: sum(u[name] for u in made) / len(made) for name in made[0]} if made else {}
