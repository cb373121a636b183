"""The RL loop for language models. One step, in the order of this file:

    1. collect      play several episodes of each task: a group
    2. score        give each episode its reward
    3. advantages   compare each episode with the rest of its group
    4. loss         raise the log-probability of tokens with a positive advantage, lower the others'
    5. update       take an optimiser step

With the default settings this is GRPO (Shao et al., 2024), and `algo.estimator` makes it PPO or
one of their relatives. The defaults depart from that paper in two ways: there is no KL penalty,
and every token weighs the same, where the paper weighs every episode the same.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor

from agentrl_lab.algos.kl import adapt_kl_coef
from agentrl_lab.algos.losses import clipped_value_loss
from agentrl_lab.algos.tokens import loss_weights
from agentrl_lab.base.judging import judged_win_rate, starting_scores
from agentrl_lab.base.splits import Data
from agentrl_lab.base.trainer import Outcome, Trainer
from agentrl_lab.base.tuning import Tuning, apply_gradients, load_starting_policy, new_optimizer
from agentrl_lab.data.tasks import Task
from agentrl_lab.lm.fast.packing import split_for
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rewards.shaping import overlong_penalty
from agentrl_lab.rl.advantages import reply_advantages, token_advantages
from agentrl_lab.rl.batch import Experience, RolloutBatch
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rl.critic import new_critic
from agentrl_lab.rl.loss import TokenLoss
from agentrl_lab.rl.sampler import Sampler, new_collector
from agentrl_lab.rl.sources import Sources
from agentrl_lab.rl.teacher import Teacher
from agentrl_lab.rollout.engines.protocol import Engine
from agentrl_lab.rollout.matches import Match
from agentrl_lab.rollout.metrics import by_task, require_some
from agentrl_lab.rollout.trajectory import Episode, as_records


class RLTrainer(Trainer):
    def step(self, step: int) -> Outcome:
        # The sampler chooses the tasks and the engine, and calls `rollout` for parts 1 and 2.
        sampled, metrics = self.sampler.for_step(step)
        smallest = 2 if self.config.needs_groups else 1
        if groups := [g for g in sampled.groups if len(g) >= smallest and any(e.seats for e in g)]:
            metrics |= self.learn(groups)
        elif self.config.selection.method == "filter":
            metrics["idle_groups"] = 1.0
        stored = step % self.config.rollout.store_every == 0
        return Outcome(metrics, as_records(sampled.episodes) if stored else [])

    def rollout(
        self,
        tasks: Sequence[Task],
        sampling: Sampling,
        engine: Engine | None = None,
        matches: Sequence[Match] = (),
    ) -> list[Episode]:
        """One scored episode for each task. By default the policy being trained plays them."""
        # 1. Collect. An environment with a reward of its own pays as it is played.
        collector = replace(self.collector, engine=engine) if engine else self.collector
        episodes = collector.collect(tasks, sampling, matches)

        # 2. Score.
        for name, scorer in self.sources.scorers.items():
            scorer.score([e for e in episodes if e.task.data_source == name], self.policy.chat)
        overlong, limit = self.config.overlong, self.config.chosen_overlong_limit
        for episode in (episode for episode in episodes if overlong.buffer and episode.rewards):
            penalty = overlong.factor * overlong_penalty(episode.n_actions, limit, overlong.buffer)
            episode.rewards[-1] += penalty
            episode.scores["reward/overlong"] = penalty
        return episodes

    def learn(self, groups: list[list[Episode]]) -> dict[str, float]:
        algo = self.config.algo

        # 3. Advantages.
        of_replies = [reply_advantages(group, algo) for group in groups]
        experience = self.make_experience([e for g in groups for e in g], torch.cat(of_replies))

        # 4 and 5, once for each minibatch.
        n_rows, device = len(experience.advantages), self.policy.model.device
        updates = [
            self.update(experience, rows)
            for _ in range(algo.epochs)
            for rows in torch.randperm(n_rows).to(device).chunk(algo.minibatches)
        ]

        made = [update for update in updates if update]
        metrics = {name: sum(u[name] for u in made) / len(made) for name in made[0]} if made else {}
        if self.config.needs_groups:
            metrics["idle_groups"] = sum(not each.any() for each in of_replies) / len(groups)
        if experience.reference_log_probs is not None:
            metrics["kl"] = experience.rollouts.kl(experience.reference_log_probs)
        if algo.kl_target:
            metrics["kl_coef"] = kl_coef = self.network.kl_coef.item()
            adapted = adapt_kl_coef(kl_coef, metrics["kl"], algo.kl_target, algo.kl_rate)
            self.network.kl_coef.fill_(adapted)
        return metrics

    def make_experience(self, episodes: list[Episode], of_replies: Tensor) -> Experience:
        """The episodes as tensors, with an advantage for each token. Plain GRPO skips each `if`."""
        config, algo, model = self.config, self.config.algo, self.policy.model
        batch = RolloutBatch.of(episodes, model.device, algo.unit == "turn", algo.mask_observations)
        size, temperature = config.optim.micro_batch_tokens, config.rollout.temperature
        old = reference = values = None
        if algo.epochs * algo.minibatches > 1:
            old = batch.log_probs_under(model, temperature, size)
        if algo.needs_reference:
            with self.tuning.reference() as starting_model:
                reference = batch.log_probs_under(starting_model, temperature, size)
        if critic := self.critic:
            parts = batch.tokens.split(size)
            values = batch.per_token(lambda _, micro: critic(micro.ids, micro.attention), parts)
        advantages, returns = token_advantages(
            batch, of_replies.to(model.device), reference, values, algo, self.network.kl_coef.item()
        )
        return Experience(batch, advantages, returns, old, values, reference)

    def update(self, experience: Experience, rows: Tensor) -> dict[str, float]:
        """One optimiser step on these rows, with the gradient accumulated over micro-batches."""
        config, algo, model = self.config, self.config.algo, self.policy.model
        batch, size = experience.rollouts, config.optim.micro_batch_tokens
        weights = torch.zeros_like(experience.advantages)
        weights[rows] = loss_weights(batch.tokens.actions[rows], algo.reduction)
        has_other_terms = algo.kl_coef or algo.entropy_coef or self.critic or self.teacher
        if algo.loss in ("ppo", "cispo") and not has_other_terms:
            # With no advantage and no other term, a row's gradient is zero. Skip the work.
            rows = rows[experience.advantages[rows].any(dim=1)]
        if not len(rows):
            return {}

        # 4. Loss.
        totals: Counter[str] = Counter()
        for at, micro in split_for(model, batch.tokens, size, rows):
            logits = batch.logits(model, at, micro)
            losses, metrics = self.loss(logits, experience, at, self.network.kl_coef.item())
            if self.teacher:
                divergences = self.teacher.losses(logits, batch, at, micro)
                losses = config.teacher.reward_weight * losses + divergences
                metrics["teacher_kl"] = divergences[micro.actions]
            del logits  # the largest tensor by far, which the backward pass can now free
            (losses * weights[at]).sum().backward()
            if self.critic and experience.old_values is not None:
                values, old_values = (
                    self.critic(micro.ids, micro.attention),
                    experience.old_values[at],
                )
                losses = clipped_value_loss(
                    values, old_values, experience.returns[at], algo.value_clip
                )
                (losses * weights[at]).sum().backward()
                metrics["value_loss"] = losses[micro.actions]
            totals.update({name: each.sum().item() for name, each in metrics.items()})

        # 5. Update.
        grad_norm = apply_gradients(self.optimizer, config.optim.max_grad_norm)
        n_tokens = int(batch.tokens.actions[rows].sum())
        return {name: total / n_tokens for name, total in totals.items()} | {"grad_norm": grad_norm}

    # The algorithm ends here. What follows sets it up, measures it and saves it.

    def __init__(self, config: RLConfig, say: Callable[[str], None], data: Data) -> None:
        self.config, algo = config, config.algo
        self.sources = Sources(config, data, say)
        self.metric, self.n_eval = self.sources.metric, len(self.sources.held_out)
        self.loss = TokenLoss(config.chosen_algo, config.rollout.temperature)
        say(f"Loading {config.model}...")
        self.policy = load_starting_policy(config)
        self.collector = new_collector(config, self.policy, self.sources.make_env, say)
        self.sources.count_long_prompts(self.collector, say)
        self.sampler = Sampler(config, self.policy, self.sources, self.rollout)
        self.pool = self.sampler.pool
        if self.pool:
            self.collector = replace(self.collector, find_opponent=self.pool.find)

        self.network = torch.nn.ModuleDict({"policy": self.policy.model})
        # A buffer, so that a checkpoint keeps it when it adapts.
        self.network.register_buffer("kl_coef", torch.tensor(algo.kl_coef))
        learners = [(self.policy.model, config.optim.lr)]
        self.critic = None
        if algo.chosen_estimator.has_critic:
            self.critic = new_critic(self.policy, self.sources.reward_model, config.lora)
            self.network["critic"] = self.critic
            learners.append((self.critic, config.chosen_critic_lr))
        self.teacher = Teacher(config, self.policy) if config.teacher.model else None
        self.tuning = Tuning(self.policy, config, keep_reference=algo.needs_reference)
        self.optimizer = new_optimizer(config.optim.name, *learners)
        self.opponent = starting_scores(self._play_held_out) if self.sources.is_judged else None

    def evaluate(self) -> Outcome:
        episodes, samples = self._play_held_out(), self.config.eval.samples
        metrics = self.sources.summarise(episodes, samples, passes=True)
        n_cases = sum(map(bool, by_task(episodes, samples)))
        if self.opponent is not None:
            metrics["win_rate"], n_pairs = judged_win_rate(episodes, self.opponent)
            n_cases = min(n_cases, n_pairs) if self.metric == "win_rate" else n_cases
        return Outcome(metrics, as_records(episodes, self.policy.chat), n_cases)

    def save(self, folder: Path) -> None:
        self.tuning.save(folder)

    def load(self, folder: Path) -> None:
        self.tuning.load(folder)

    def history(self, step: int) -> list[Tensor]:
        return self.pool.history(step) if self.pool else []

    def replay(self, history: list[Tensor]) -> None:
        if self.pool:
            self.pool.replay(history)

    def close(self) -> None:
        self.sampler.close()

    def _play_held_out(self) -> list[Episode]:
        config, held_out, samples = self.config, self.sources.held_out, self.config.eval.samples
        self.sampler.pipeline.drain()
        tasks = [task for task in held_out for _ in range(samples)]
        matches = self.pool.held_out_matches(len(held_out), samples) if self.pool else ()
        sampling = Sampling(config.rollout.max_new_tokens, config.eval.temperature)
        episodes = self.rollout(tasks, sampling, None, matches)
        require_some(episodes)
        return episodes
