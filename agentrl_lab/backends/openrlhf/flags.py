"""Our settings as `train_ppo_ray`'s flags: what is computed, and then where it runs."""

from typing import Any, Literal

from agentrl_lab.backends.openrlhf.install import Version
from agentrl_lab.backends.refusals import CARRIED, refuse, unexpressed
from agentrl_lab.errors import UserError
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rl.settings import AlgoSettings

Profile = Literal["hybrid", "cluster", "async"]
# A flag's value is True for a switch, False or None to leave it out, and a list for several words.
Flags = dict[str, Any]

NO_CLIP = 10**9
PROMPT_ALLOWANCE = 64  # tokens that are read in a turn, for sizing a micro-batch in rows

# Settings that become flags here.
EXPRESSED = CARRIED | {
    *(f"algo.{k}" for k in "correction correction_low correction_high".split()),
    *(f"overlong.{k}" for k in "buffer factor".split()),
}
REASONS = {
    "optim.name": "its Muon scales updates in another way",
    "rollout.staleness": "it overlaps sampling and training under --profile async",
    "selection.method": "its filter has another rule, and no bound on resampling",
    "overlong.limit": "it counts up to rollout.max_new_tokens",
    "algo.loss": "it has PPO's clipped loss, and cannot run another",
}


def refuse_the_inexpressible(config: RLConfig, version: Version, *, served_model: bool) -> None:
    """Name every setting that OpenRLHF would not obey. `served_model`: it runs a reward model."""
    algo, rollout = config.chosen_algo, config.rollout
    refused = unexpressed(config, EXPRESSED, REASONS)
    if algo.ratio == "sequence":
        if algo.reduction != "sequence_mean":
            refused["algo.reduction"] = "its GSPO weighs sequences alike. Set it to sequence_mean"
        if algo.correction != "none":
            refused["algo.correction"] = "its GSPO takes no such weights. Set algo.correction=none"
    elif algo.reduction == "sequence_mean" and version == "0.10.4":
        refused["algo.reduction"] = "0.10.4 has the token mean only. Add --version 0.11.2"
    if rollout.prompts * rollout.samples % algo.minibatches:
        refused["algo.minibatches"] = "it needs this to divide rollout.prompts × rollout.samples"
    for key, value in ("eval.every", config.eval.every), ("eval.judge", config.eval.judge):
        if served_model and value:
            refused[key] = "with a reward model it neither evaluates nor runs our code"
    refuse(f"OpenRLHF {version}", config, refused)


def algorithm_flags(config: RLConfig, context: int, version: Version) -> Flags:
    """Several of these only switch off a default of OpenRLHF's that our loop does not have."""
    algo, optim, rollout = config.chosen_algo, config.optim, config.rollout
    flags: Flags = {
        "train.seed": config.seed,
        # It has no count of steps. One pass over this many prompts makes as many.
        "train.num_episodes": 1,
        "data.max_samples": config.steps * rollout.prompts,
        "data.max_len": context,
        "rollout.batch_size": rollout.prompts,
        "rollout.n_samples_per_prompt": rollout.samples,
        "rollout.max_new_tokens": rollout.max_new_tokens,
        "rollout.temperature": rollout.temperature,
        "rollout.top_p": rollout.top_p,
        "train.batch_size": config.episodes_per_update,
        "train.max_epochs": algo.epochs,
        "reward.clip_range": [-NO_CLIP, NO_CLIP],
        "algo.advantage.estimator": algo.estimator,
        "algo.advantage.gamma": algo.gamma,
        "algo.advantage.lambd": algo.lam,
        "actor.eps_clip_low_high": [algo.clip_low, algo.clip_high],
        "actor.entropy_coef": algo.entropy_coef or None,
        "algo.kl.init_coef": algo.kl_coef,
        "algo.kl.use_loss": bool(algo.kl_coef) and algo.kl_in == "loss",
        "algo.kl.estimator": algo.chosen_kl_estimator if algo.kl_coef else None,
        "ckpt.save_steps": config.checkpoint.every or -1,
        "ckpt.max_num": config.checkpoint.keep,
    }
    if algo.reduction == "sequence_mean" and version != "0.10.4":
        flags["actor.loss_agg_mode"] = "seq-mean-token-mean"
    if algo.ratio == "sequence":
        flags["actor.policy_loss_type"] = "gspo"
    if config.overlong.buffer:
        flags["reward.overlong_buffer_len"] = config.overlong.buffer
        flags["reward.overlong_penalty_factor"] = config.overlong.factor
    if algo.correction != "none":
        flags |= _correction_flags(algo, version)
    rates = {"actor": optim.lr}
    if algo.chosen_estimator.has_critic:
        rates["critic"] = config.chosen_critic_lr
        flags["critic.value_clip"] = algo.value_clip
    schedule = "linear" if optim.schedule == "linear" else "constant_with_warmup"
    for network, lr in rates.items():
        flags |= {
            f"{network}.adam.lr": lr,
            f"{network}.adam.betas": [0.9, 0.999],
            f"{network}.lr_scheduler": schedule,
            f"{network}.lr_warmup_ratio": optim.warmup / config.steps,
            f"{network}.max_norm": optim.max_grad_norm,
        }
    if config.eval.every:
        flags |= {
            "eval.dataset": "eval.jsonl",
            "eval.steps": config.eval.every,
            "eval.temperature": config.eval.temperature,
            "eval.n_samples_per_prompt": config.eval.samples,
        }
    return flags


def _correction_flags(algo: AlgoSettings, version: Version) -> Flags:
    named: Flags = {"enable": True, "type": algo.correction}
    if version != "0.10.4":
        named = {
            "level": "seq" if algo.correction == "seq-mask-tis" else "token",
            "mode": "clip" if algo.correction == "tis" else "mask",
        }
    named["threshold"] = [algo.correction_low, algo.correction_high]
    return {f"algo.advantage.is_correction_{name}": value for name, value in named.items()}


def placement_flags(config: RLConfig, nodes: int, gpus: int) -> Flags:
    """Where the trained and frozen models run, and how many rows each GPU takes at once."""
    rollout = config.rollout
    update = config.episodes_per_update
    rows, uneven = divmod(update, nodes * gpus)
    if uneven:
        raise UserError(
            f"An update's {update} episodes (rollout.prompts × rollout.samples / algo.minibatches) "
            f"cannot be shared equally among {nodes * gpus} training GPUs."
        )
    turns = 1 if config.is_one_turn else rollout.max_turns
    episode = min(turns * (rollout.max_new_tokens + PROMPT_ALLOWANCE), rollout.max_context)
    fit = max(1, config.optim.micro_batch_tokens // episode)
    micro = max(size for size in range(1, fit + 1) if rows % size == 0)
    flags: Flags = {"train.micro_batch_size": micro, "rollout.micro_batch_size": micro}
    for role in ("actor", "ref", "critic", "reward"):
        flags |= {f"{role}.num_nodes": nodes, f"{role}.num_gpus_per_node": gpus}
    return flags


def profile_flags(config: RLConfig, profile: Profile, nodes: int, gpus: int) -> Flags:
    """In `async` half the GPUs sample while half train. Otherwise all of them take turns."""
    if nodes > 1 and profile != "cluster":
        raise UserError("Several nodes need --profile cluster.")
    flags: Flags = {
        "ds.zero_stage": 3,
        "ds.param_dtype": "bf16",
        "actor.gradient_checkpointing_enable": True,
        "train.colocate_all": True,
        "vllm.tensor_parallel_size": 1,
        # Otherwise each turn reads the whole episode again.
        "vllm.enable_prefix_caching": not config.is_one_turn,
    }
    if profile == "async":
        if gpus < 2:
            raise UserError(
                "--profile async needs at least 2 GPUs: one to sample and one to train."
            )
        flags |= {"train.async_enable": True, "vllm.num_engines": gpus - gpus // 2}
        flags["vllm.gpu_memory_utilization"], gpus = 0.9, gpus // 2
    else:
        flags |= {"vllm.enable_sleep": True, "ds.enable_sleep": True, "vllm.enforce_eager": True}
        flags |= {"vllm.num_engines": nodes * gpus, "vllm.gpu_memory_utilization": 0.5}
    # With no other GPU to share it with, Adam's state is three quarters of what training holds.
    flags["ds.adam_offload"] = nodes * gpus == 1
    return placement_flags(config, nodes, gpus) | flags


def as_words(flags: Flags) -> list[list[str]]:
    """Each flag that is given, with its values."""
    return [
        [f"--{name}", *([] if value is True else map(str, _as_list(value)))]
        for name, value in flags.items()
        if value is not None and value is not False
    ]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
