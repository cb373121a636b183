"""Our settings as Hydra overrides for verl's `main_ppo`: what is computed, and where it runs."""

import math
import re
from typing import Any

from agentrl_lab.backends.refusals import CARRIED, refuse, unexpressed
from agentrl_lab.envs.context import ContextSettings
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.names import names_a_model, parse_reward
from agentrl_lab.rl.config import RLConfig

VERSION = "0.9.1"
ACTOR, ROLLOUT = "actor_rollout_ref.actor", "actor_rollout_ref.rollout"
NO_CLIP = 10**9
ESTIMATORS = {
    "gae": "gae",
    "reinforce": "reinforce_plus_plus",
    "reinforce_baseline": "reinforce_plus_plus_baseline",
    "rloo": "rloo",
    "group_norm": "grpo",
    "dr_grpo": "grpo",
}
EXPRESSED = CARRIED | {"algo.loss", "lora.rank", "lora.alpha"}
EXPRESSED |= {f"context.{key}" for key in ContextSettings.model_fields}
REASONS = {
    "algo.correction": "its corrections have other bounds. See its algorithm.rollout_correction",
    "selection.method": "its filter has another rule",
}

Overrides = dict[str, Any]


def refuse_the_inexpressible(config: RLConfig) -> None:
    algo, refused = config.algo, unexpressed(config, EXPRESSED, REASONS)
    if any(map(names_a_model, parse_reward(config.reward))):
        refused["reward"] = "the export cannot pass a reward model on"
    if config.optim.schedule == "linear":
        refused["optim.schedule"] = "it has no linear schedule. Set optim.schedule=constant"
    if algo.loss not in ("ppo", "cispo"):
        refused["algo.loss"] = "it cannot run a loss of your own"
    if algo.ratio == "sequence" and (algo.loss, algo.reduction) != ("ppo", "sequence_mean"):
        refused["algo.ratio"] = "its GSPO needs algo.loss=ppo and algo.reduction=sequence_mean"
    if algo.kl_coef and algo.kl_in == "reward" and algo.chosen_estimator.within_group:
        refused["algo.kl_in"] = "it would compare a group after the penalty. Set algo.kl_in=loss"
    if config.rollout.prompts % algo.minibatches:
        refused["algo.minibatches"] = "it needs this to divide rollout.prompts"
    refuse(f"verl {VERSION}", config, refused)


def algorithm_overrides(config: RLConfig, context: int, model: str) -> Overrides:
    """Several of these only switch off a default of verl's that our loop does not have."""
    algo, optim, rollout = config.algo, config.optim, config.rollout
    kl_in = algo.kl_in if algo.kl_coef else None
    loss = "gspo" if algo.ratio == "sequence" else "vanilla" if algo.loss == "ppo" else algo.loss
    is_token_mean = algo.reduction == "token_mean"
    overrides: Overrides = {
        "actor_rollout_ref.model.path": model,
        "data.train_files": "train.parquet",
        "data.val_files": "eval.parquet",
        "data.shuffle": False,  # the rows are already in our loop's order
        "data.train_batch_size": rollout.prompts,
        "data.max_prompt_length": context - rollout.max_new_tokens,
        "data.max_response_length": rollout.max_new_tokens if config.is_one_turn else context,
        "trainer.total_epochs": 1,
        "trainer.total_training_steps": config.steps,
        "trainer.test_freq": config.eval.every or config.steps,
        "trainer.save_freq": config.checkpoint.every or config.steps,
        "trainer.max_actor_ckpt_to_keep": config.checkpoint.keep,
        "trainer.logger": ["console", "tensorboard"],
        "algorithm.adv_estimator": ESTIMATORS[str(algo.estimator)],
        "algorithm.norm_adv_by_std_in_grpo": algo.estimator == "group_norm",
        "algorithm.gamma": algo.gamma,
        "algorithm.lam": algo.lam,
        "algorithm.use_kl_in_reward": kl_in == "reward",
        "algorithm.kl_penalty": algo.chosen_kl_estimator,
        "algorithm.kl_ctrl.kl_coef": algo.kl_coef,
        f"{ACTOR}.use_kl_loss": kl_in == "loss",
        f"{ACTOR}.kl_loss_type": algo.chosen_kl_estimator,
        f"{ACTOR}.kl_loss_coef": algo.kl_coef,
        f"{ACTOR}.policy_loss.loss_mode": loss,
        f"{ACTOR}.loss_agg_mode": "token-mean" if is_token_mean else "seq-mean-token-mean",
        f"{ACTOR}.clip_ratio_low": algo.clip_low,
        f"{ACTOR}.clip_ratio_high": algo.clip_high,
        f"{ACTOR}.clip_ratio_c": NO_CLIP,
        f"{ACTOR}.entropy_coeff": algo.entropy_coef,
        f"{ACTOR}.ppo_epochs": algo.epochs,
        f"{ACTOR}.ppo_mini_batch_size": rollout.prompts // algo.minibatches,
        f"{ACTOR}.shuffle": algo.minibatches > 1,
        f"{ACTOR}.data_loader_seed": config.seed,
        f"{ACTOR}.use_dynamic_bsz": True,
        f"{ACTOR}.ppo_max_token_len_per_gpu": max(optim.micro_batch_tokens, context),
        f"{ACTOR}.checkpoint.save_contents": ["model", "optimizer", "extra", "hf_model"],
        f"{ROLLOUT}.name": "vllm",
        f"{ROLLOUT}.seed": config.seed,
        f"{ROLLOUT}.n": rollout.samples,
        f"{ROLLOUT}.temperature": rollout.temperature,
        f"{ROLLOUT}.top_p": rollout.top_p,
        f"{ROLLOUT}.max_model_len": context,
        f"{ROLLOUT}.val_kwargs.temperature": config.eval.temperature,
        f"{ROLLOUT}.val_kwargs.do_sample": config.eval.temperature > 0,
        f"{ROLLOUT}.val_kwargs.n": config.eval.samples,
        f"{ROLLOUT}.agent.num_workers": math.gcd(8, rollout.prompts),
    }
    if lora := config.lora:
        overrides |= {
            "actor_rollout_ref.model.lora_rank": lora.rank,
            "actor_rollout_ref.model.lora_alpha": lora.alpha or 2 * lora.rank,
            "actor_rollout_ref.model.target_modules": "all-linear",
            f"{ROLLOUT}.load_format": "safetensors",  # only the adapters are sent to vLLM
        }
    rates = {ACTOR: optim.lr}
    if algo.chosen_estimator.has_critic:
        rates["critic"] = config.chosen_critic_lr
        overrides |= {"critic.model.path": model, "critic.cliprange_value": algo.value_clip}
    for network, lr in rates.items():
        overrides |= {
            f"{network}.optim.lr": lr,
            f"{network}.optim.weight_decay": 0.0,
            f"{network}.optim.lr_warmup_steps": optim.warmup,
            f"{network}.optim.clip_grad": optim.max_grad_norm,
        }
    return overrides


def cluster_size(config: RLConfig, nodes: int | None, gpus: int | None) -> tuple[int, int]:
    """Two nodes of eight, or as near as shares an update equally. GPUs alone mean one machine."""
    update = config.episodes_per_update
    nodes = nodes or (1 if gpus or update % 16 else 2)
    return nodes, gpus or math.gcd(8, update // nodes or 1)


def placement_overrides(config: RLConfig, nodes: int, devices: int, npu: bool = False) -> Overrides:
    if (update := config.episodes_per_update) % (nodes * devices):
        raise UserError(
            f"An update's {update} episodes (rollout.prompts × rollout.samples / algo.minibatches) "
            f"cannot be shared equally among {nodes * devices} devices. Change --nodes or --gpus."
        )
    overrides: Overrides = {
        "trainer.nnodes": nodes,
        "trainer.n_gpus_per_node": devices,
        # Each holds one of Ray's CPUs. With the usual eight, a small machine would wait for ever.
        "transfer_queue.backend.SimpleStorage.num_data_storage_units": nodes,
        f"{ROLLOUT}.tensor_model_parallel_size": 1,
        # With no other device to share it with, Adam's state is most of what training holds.
        f"{ACTOR}.fsdp_config.optimizer_offload": nodes * devices == 1,
    }
    if npu:
        overrides |= {"trainer.device": "npu", f"{ACTOR}.use_torch_compile": False}
        overrides[f"{ACTOR}.fsdp_config.use_torch_compile"] = False
    return overrides


def as_words(overrides: Overrides) -> list[str]:
    return [f"{key}={_in_hydras_grammar(value)}" for key, value in overrides.items()]


def _in_hydras_grammar(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_in_hydras_grammar, value))}]"
    if not isinstance(value, str) or re.fullmatch(r"[A-Za-z][\w./-]*", value, re.ASCII):
        return str(value)
    # In quotes a comma or a space is text. `${` would still be looked up, unless it is escaped.
    return "'" + value.replace("'", "\\'").replace("${", "\\${") + "'"
