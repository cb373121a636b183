"""Name the settings that another framework would not obey.

Any setting that an export does not list must be at its default. So one that is added later is
refused until it is mapped.
"""

from collections.abc import Collection, Mapping

from agentrl_lab.errors import UserError
from agentrl_lab.rewards.llm_judge import LLMJudgeSettings
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.utils.objects import PREFIX, readable
from agentrl_lab.utils.settings import Mark, as_typed, flatten, known_keys, marked

THEIR_ESTIMATORS = ("gae", "reinforce", "reinforce_baseline", "rloo", "group_norm", "dr_grpo")
# What every export turns into the framework's settings, or carries in its data and files.
CARRIED = {
    *"trainer seed steps model system_prompt prompt_fields reward env precision".split(),
    *"agent agent_timeout".split(),
    *(f"optim.{k}" for k in "lr schedule warmup max_grad_norm micro_batch_tokens".split()),
    *(f"eval.{k}" for k in "limit every temperature samples judge both_starts".split()),
    *(f"checkpoint.{k}" for k in "every keep".split()),
    *(f"data.{k}" for k in "train eval columns convert".split()),
    *(f"rollout.{k}" for k in "prompts samples max_new_tokens max_turns max_context".split()),
    *(f"rollout.{k}" for k in "temperature top_p constrain store_every".split()),
    *(
        f"tools.{k}"
        for k in "use variables disabled timeout max_chars max_calls concurrency".split()
    ),
    *(f"warm_start.{k}" for k in "data batch_size lr optimizer".split()),  # idle with no steps
    *(f"algo.{k}" for k in "estimator clip_low clip_high entropy_coef reduction epochs".split()),
    *(f"algo.{k}" for k in "minibatches kl_coef kl_in kl_estimator log_kl gamma lam".split()),
    *(f"algo.{k}" for k in "value_clip critic_lr ratio".split()),
    *"env_args template_args log.project eval.goal".split(),
    *(f"scoring.{k}" for k in "concurrency threads timeout on_timeout check".split()),
    *(f"llm_judge.{k}" for k in LLMJudgeSettings.model_fields),
    *"deliver.enabled deliver.ablation".split(),  # they come after training
    # These only say where our own loop samples. The frameworks always use Ray and vLLM.
    *"rollout.engine vllm.python vllm.memory".split(),
    *(f"ray.{k}" for k in "address workers cpus gpus timeout".split()),
}
REASONS = {
    "device": "Ray chooses the devices",
    "algo.kl_target": "its target is for one token, and ours for an episode",
    "algo.unit": "it trains on whole conversations",
    "algo.credit": "it takes one reward for an episode",
    "context.window": "it takes one context for an episode",
    "context.notes_every": "it takes one context for an episode",
    "rubric.model": "its reward workers hold no model. Serve the judge, and use reward=llm_judge",
    "curriculum.pass_rates": "it takes the tasks in its own order",
    "curriculum.easy_first": "it takes the tasks in its own order",
    "warm_start.steps": "it has no such stage. An exported run folder starts from its own",
    "eval.metric": "it evaluates by the reward alone",
}


def unexpressed(
    config: RLConfig, expressed: Collection[str], reasons: Mapping[str, str]
) -> dict[str, str]:
    """Each setting that must be refused, with the reason."""
    values, why = flatten(config.model_dump()), REASONS | dict(reasons)
    expressed = {*expressed, *marked(type(config), Mark.MEMORY)}  # they change no result
    if config.chosen_algo.correction == "none":
        expressed = {*expressed, "algo.correction", "algo.correction_low", "algo.correction_high"}
    refused = {
        key: f"{why.get(key, 'the export cannot pass it on')}. Set {key}={as_typed(field.default)}"
        for key, field in known_keys(type(config))
        if key not in expressed and values.get(key, field.default) != field.default
    }
    for key in "reward", "env", "agent", "tools.use", "eval.judge":
        if any(name.startswith(PREFIX) for name in str(values[key]).split(",")):
            refused[key] = "it exists only in this process. Put it in a file"
    if config.sources:
        refused["sources"] = "it takes one source of data. Export each by itself"
    if config.algo.estimator not in THEIR_ESTIMATORS:
        refused["algo.estimator"] = "it cannot run an estimator of your own"
    if config.scoring.on_timeout == "drop":
        refused["scoring.on_timeout"] = "it cannot drop an episode. Set scoring.on_timeout=stop"
    if config.precision in ("float32", "float16"):
        refused["precision"] = "it trains in bfloat16. Set precision=bfloat16"
    if config.algo.log_kl and not config.algo.kl_coef:
        refused["algo.log_kl"] = "it keeps no reference without a penalty. Set algo.log_kl=false"
    return refused


def refuse(framework: str, config: RLConfig, refused: Mapping[str, str]) -> None:
    values = flatten(config.model_dump()) | {"sources": ",".join(config.sources)}
    if lines := [f"  {key}={as_typed(values[key])}: {why}." for key, why in refused.items()]:
        raise UserError(
            readable("\n".join([f"{framework} cannot express these settings:", *lines]))
        )
