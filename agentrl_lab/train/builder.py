"""Turn a config into objects. The trainers themselves know no setting, name or path."""

from dataclasses import replace
from typing import Any, cast

import torch
from torch import Tensor

from agentrl_lab.base.evaluator import Evaluator, RolloutEvaluator
from agentrl_lab.base.muon import Muon, layer_matrices
from agentrl_lab.base.settings import ModelConfig, RunConfig
from agentrl_lab.base.splits import Data, load_data
from agentrl_lab.base.trainer import Trainer
from agentrl_lab.classic.settings import GymConfig
from agentrl_lab.classic.trainer import GymTrainer
from agentrl_lab.data.tasks import Task
from agentrl_lab.errors import UserError
from agentrl_lab.lm.endpoint import Endpoint
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.lm.lora import add_adapters
from agentrl_lab.lm.policy import Policy, Pretrained
from agentrl_lab.lm.values import Critic
from agentrl_lab.offline import DPOTrainer, RewardTrainer, SFTTrainer
from agentrl_lab.offline.settings import DPOConfig, RewardConfig
from agentrl_lab.offline.trainer import OfflineTrainer
from agentrl_lab.rewards.llm_judge import LLMJudge
from agentrl_lab.rewards.model import RewardModel, load_reward_model
from agentrl_lab.rewards.names import load_rewards, names_a_model
from agentrl_lab.rewards.rubric import RubricJudge
from agentrl_lab.rewards.scorer import Scorer
from agentrl_lab.rewards.shaping import overlong
from agentrl_lab.rl import (
    Advantages,
    CISPOLoss,
    ClippedLoss,
    KLPenalty,
    PolicyLoss,
    RLTrainer,
    Teacher,
)
from agentrl_lab.rl.config import WARM_START, RLConfig
from agentrl_lab.rl.loss import FunctionLoss
from agentrl_lab.rl.methods import LOSSES, POLICY_LOSSES
from agentrl_lab.rl.settings import AlgoSettings, CurriculumSettings
from agentrl_lab.rollout.curriculum import Curriculum, PassRates, by_column, by_pass_rate
from agentrl_lab.rollout.engines.local import LocalReplica
from agentrl_lab.rollout.engines.protocol import EngineConfig, Replica
from agentrl_lab.rollout.engines.ray_workers import RayEngine
from agentrl_lab.rollout.engines.vllm_client import VllmEngine
from agentrl_lab.rollout.league import OpponentPool
from agentrl_lab.rollout.pipeline import Pipeline
from agentrl_lab.rollout.rollouts import Rollouts, Source
from agentrl_lab.rollout.selection import balanced_sampling, dynamic_filter
from agentrl_lab.runs.measurement import stored_pass_rates
from agentrl_lab.train.preflight import check_prompts
from agentrl_lab.train.warm_start import demonstrations
from agentrl_lab.utils.log import log
from agentrl_lab.utils.objects import name_of
from agentrl_lab.utils.plugins import forget_files, is_users_code, load_function
from agentrl_lab.utils.settings import expand_home


def build(config: RunConfig, data: Data | None = None) -> tuple[Trainer, Evaluator]:
    """Load all that a config names. Without `data`, its data is loaded too."""
    if data is None:
        forget_files()
        data = load_data(config) if isinstance(config, ModelConfig) else {}
    torch.manual_seed(config.seed)
    if isinstance(config, RLConfig) and config.trainer != WARM_START:
        evaluator = rl_evaluator(config, data)
        assert isinstance(evaluator.policy, Policy)
        return rl_trainer(config, evaluator.policy, evaluator.rollouts), evaluator
    assert isinstance(config, GymConfig | ModelConfig)
    trainer = GymTrainer(config) if isinstance(config, GymConfig) else offline_trainer(config, data)
    return trainer, trainer


def build_evaluator(config: RunConfig, data: Data) -> Evaluator:
    is_rl = isinstance(config, RLConfig) and config.trainer != WARM_START
    return rl_evaluator(cast(RLConfig, config), data) if is_rl else build(config, data)[1]


def starting_model(config: ModelConfig) -> Any:
    log.info(f"Loading {config.model}...")
    where = config.model, config.device, config.precision
    if isinstance(config, RewardConfig):
        return load_reward_model(*where, stored=config.stored, new_head=True)
    return load_policy(*where, stored=config.stored, template_args=config.template_args)


def choose_weights(model: Pretrained, config: ModelConfig) -> None:
    if config.lora:
        model.add_lora(config.lora.rank, config.lora.alpha)
    model.freeze(*config.optim.frozen)


def new_optimizer(name: str, *parts: tuple[torch.nn.Module, float]) -> torch.optim.Optimizer:
    """An optimiser over the weights that learn, with a learning rate for each network."""
    groups = [
        {"params": [w for w in n.parameters() if w.requires_grad], "lr": lr} for n, lr in parts
    ]
    if name == "muon":
        return Muon(groups, [matrix for network, _ in parts for matrix in layer_matrices(network)])
    return torch.optim.Adam(groups, fused=True)


def rl_trainer(config: RLConfig, policy: Policy, rollouts: Rollouts) -> RLTrainer:
    algo, optim, selection = config.algo, config.optim, config.selection
    if selection.method == "filter":
        rollouts.selection = dynamic_filter(config.rollout.prompts, selection.max_rounds)
    elif selection:
        rollouts.selection = balanced_sampling(
            selection.keep, selection.max_rounds, selection.success_above
        )
    if config.curriculum:
        rollouts.curriculum = _curriculum(config.curriculum, rollouts)
    if replica := _replica(config, policy):
        rollouts.pipeline = Pipeline(replica, config.rollout.staleness, config.steps, config.seed)
    learners, critic, teacher, kl = [(policy.model, optim.lr)], None, None, None
    if algo.chosen_estimator.has_critic:
        critic = _critic(config, policy, rollouts)
        learners.append((critic, config.chosen_critic_lr))
    if config.teacher:
        model = load_policy(config.teacher.model, str(policy.model.device), config.precision)
        teacher = Teacher(model, config.teacher.reward_weight)
    if algo.needs_reference:
        kl = KLPenalty(
            algo.kl_coef,
            algo.kl_in,
            algo.kl_estimator,
            algo.kl_correction,
            algo.kl_target,
            algo.kl_rate,
        )
    choose_weights(policy, config)
    return RLTrainer(
        policy,
        rollouts,
        optimizer=new_optimizer(optim.name, *learners),
        loss=_loss(algo),
        advantages=_advantages(algo),
        kl=kl,
        critic=critic,
        teacher=teacher,
        **_pick(optim, "max_grad_norm micro_batch_tokens"),
        **_pick(algo, "epochs minibatches value_clip unit mask_observations"),
    )


def rl_evaluator(
    config: RLConfig, data: Data, endpoint: Endpoint | None = None
) -> RolloutEvaluator:
    """With the policy and the rollouts, which are all that measuring needs."""
    configs = config.data_sources()
    for name, split in data.items():
        configs[name].check_rows(split.train + split.held_out)
    rollouts, policy = new_rollouts(config, data), endpoint or starting_model(config)
    tasks = [replace(task, data_source=name) for name in data for task in data[name].held_out]
    if isinstance(policy, Policy):
        check_prompts(config, data, policy, rollouts)
    if league := config.league:
        if not isinstance(policy, Policy):
            raise UserError("An endpoint cannot be measured in a league. Set league.opponents=")
        rollouts.league = opponent_pool(config, policy, rollouts, tasks[0], league.shares)
    trained = [name for name in data if name not in rollouts.watched]
    is_judged = all(rollouts.sources[name].scorer.judge for name in trained)
    metrics = {configs[name].usual_metric(data[name].held_out) for name in trained}
    usual = "win_rate" if is_judged else metrics.pop() if len(metrics) == 1 else "reward"
    sampling = config.eval.temperature, config.eval.samples
    evaluator = RolloutEvaluator(policy, rollouts, tasks, *sampling, config.eval.metric or usual)
    if is_judged:
        evaluator.remember_opponent()
    return evaluator


def new_rollouts(config: RLConfig, data: Data | None = None) -> Rollouts:
    """Without `data` there are no tasks to train on, and only the environment pays."""
    rollout = config.rollout
    sources = {
        name: Source(
            data[name].train if data else [],
            each.build_envs(),
            _rl_scorer(each) if data else Scorer([]),
            config.sources[name].weight * (not config.sources[name].is_watched) if name else 1.0,
            each.spec.at_once(each, each.rollout.batch_size),
        )
        for name, each in config.data_sources().items()
    }
    return Rollouts(
        sources,
        tasks_per_step=rollout.prompts,
        group_size=rollout.samples,
        max_turns=1 if config.is_one_turn else rollout.max_turns,
        seed=config.seed,
        steps=config.steps,
        **_pick(rollout, "max_new_tokens max_context temperature top_p batch_size constrain"),
    )


def opponent_pool(
    config: RLConfig, policy: Policy, rollouts: Rollouts, task: Task, shares: dict[str, float]
) -> OpponentPool:
    return OpponentPool(
        *(policy, rollouts.env_for, task, shares, config.league.shares_by_side),
        batch_size=rollouts.batch_size,
        load_model=lambda name: load_policy(name, config.device, config.precision),
        **_pick(config.league, "focus snapshot_every keep eval_opponents"),
    )


def offline_trainer(config: ModelConfig, data: Data) -> OfflineTrainer:
    """SFT, a reward model or DPO. An RL config gives its warm start, which is SFT."""
    model, split, optim = starting_model(config), data[""], config.optim
    choose_weights(model, config)
    options = _pick(optim, "max_grad_norm micro_batch_tokens")
    options.update(seed=config.seed, optimizer=new_optimizer(optim.name, (model.model, optim.lr)))
    if isinstance(config, RLConfig):
        rows, held_out = demonstrations(config, model, new_rollouts(config), split)
        options.update(batch_size=config.warm_start.batch_size, eval_rows=held_out)
        return SFTTrainer(model, rows, max_length=config.rollout.max_context, **options)

    options.update(_pick(config, "batch_size max_length"), eval_rows=split.held_out)
    judge = next(iter(load_rewards(config.chosen_judge(), lambda name: None)), None)
    trainer: OfflineTrainer
    if isinstance(config, RewardConfig):
        trainer, judged = (
            RewardTrainer(model, split.train, judge=judge, **options),
            "agreement_rate",
        )
    elif isinstance(config, DPOConfig):
        options.update(config.algo)
        trainer, judged = DPOTrainer(model, split.train, judge=judge, **options), "win_rate"
    else:
        trainer, judged = SFTTrainer(model, split.train, **options), "follow_rate"
    trainer.metric = config.eval.metric or (judged if judge else trainer.metric)
    if judge and isinstance(model, Policy):
        limits = _pick(config.eval, "max_new_tokens batch_size")
        rollouts = Rollouts([], judge=judge, max_context=model.context_length, **limits)
        tasks = [example.row.task for example in trainer.held_out]
        sampling = _pick(config.eval, "temperature")
        trainer.replies = RolloutEvaluator(model, rollouts, tasks, metric=judged, **sampling)
        if judged == "win_rate":
            trainer.replies.remember_opponent()
    return trainer


def _rl_scorer(config: RLConfig) -> Scorer:
    def load_judge(name: str) -> Any:
        if name == "llm_judge":
            return LLMJudge(config.llm_judge, config.scoring.concurrency)
        if name == "rubric":
            return RubricJudge.load(config.rubric, config.device, config.precision)
        if names_a_model(name):
            return load_reward_model(name, config.device, config.precision, stored=config.stored)
        return None

    rewards = load_rewards(config.paid_reward, load_judge)
    if soft := config.overlong:
        rewards.append(overlong(config.chosen_overlong_limit, soft.buffer, soft.factor))
    judges = load_rewards(config.chosen_judge(one_turn=config.spec.one_turn), load_judge)
    return Scorer(rewards, next(iter(judges), None), config.scoring, env_pays=config.spec.pays)


def _curriculum(settings: CurriculumSettings, rollouts: Rollouts) -> Curriculum:
    """With stored pass rates, the sources keep only their wanted tasks."""
    rates, column = (
        PassRates({}, settings.min_pass_rate, settings.max_pass_rate),
        settings.easy_first,
    )
    difficulty = by_column(column) if column else None
    if settings.pass_rates not in ("", "live"):
        rates.rates = stored_pass_rates(expand_home(settings.pass_rates))
        difficulty = by_pass_rate(rates.rates) if column == "pass_rate" else difficulty
        rollouts.sources = {
            name: replace(source, tasks=rates.wanted(source.tasks)) if source.weight else source
            for name, source in rollouts.sources.items()
        }
    curriculum = Curriculum(difficulty, rates if settings.pass_rates == "live" else None)
    for source in rollouts.sources.values() if difficulty else []:
        curriculum.ranked(source.tasks)  # so that a bad column stops the run before it starts
    return curriculum


def _advantages(algo: AlgoSettings) -> Advantages:
    method, is_own = algo.chosen_estimator, is_users_code(algo.estimator)
    estimator = load_function(algo.estimator, "estimator") if is_own else method.within_group
    options = _pick(algo, "credit step_gamma step_weight divide_by_length gamma lam")
    return Advantages(estimator, method.whitens, **options)


def _loss(algo: AlgoSettings) -> PolicyLoss:
    options = _pick(algo, "clip_low clip_high ratio reduction entropy_coef")
    options |= _pick(algo, "correction correction_low correction_high")
    if algo.loss in LOSSES:
        return (ClippedLoss if algo.loss == "ppo" else CISPOLoss)(**options)
    own = POLICY_LOSSES.get(name_of(algo.loss)) or load_function(algo.loss, "policy_loss")

    def policy_loss(*tensors: Tensor) -> Tensor:
        return own(*tensors, algo)

    return FunctionLoss(function=policy_loss, **options)


def _critic(config: RLConfig, policy: Policy, rollouts: Rollouts) -> Critic:
    """Start from the reward model, which knows what a good reply is, if it reads the same ids."""
    parts = (part for source in rollouts.sources.values() for part in source.scorer.rewards)
    owners = (getattr(part.score, "__self__", None) for part in parts)
    judge = next((owner for owner in owners if isinstance(owner, RewardModel)), policy)
    is_alike = judge.chat.tokenizer.get_vocab() == policy.chat.tokenizer.get_vocab()
    critic = Critic.of(judge if is_alike else policy).to(policy.model.device)
    if config.lora:
        add_adapters(critic.trunk, config.lora.rank, config.lora.alpha)
    return critic


def _replica(config: RLConfig, policy: Policy) -> Replica | None:
    """The engine for training episodes, unless the trainer's own model can sample them."""
    rollout, device = config.rollout, policy.model.device
    # Ray's CPU workers may not share the hardware that made bfloat16 the trainer's choice.
    elsewhere = device.type != "cpu" or config.ray.address
    on_other_cpus = rollout.engine == "ray" and not config.ray.gpus and elsewhere
    precision = rollout.precision or ("float32" if on_other_cpus else None)
    engine = EngineConfig.of(policy, rollout.batch_size, precision)
    if rollout.engine == "ray":
        return RayEngine(engine, config.ray)
    if rollout.engine == "vllm":
        return VllmEngine(engine, config.vllm, min(rollout.max_context, policy.context_length))
    if rollout.staleness or engine.precision != EngineConfig.of(policy).precision:
        return LocalReplica(engine, device)
    return None


def _pick(section: object, names: str) -> dict[str, Any]:
    """Settings that an object takes under the same names."""
    return {name: getattr(section, name) for name in names.split()}
