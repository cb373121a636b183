"""The sections of an RL config: how episodes are played, chosen and learned from."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from agentrl_lab.algos.estimators import ESTIMATORS, Estimator, estimator_name
from agentrl_lab.algos.kl import KLEstimator
from agentrl_lab.algos.off_policy import Correction
from agentrl_lab.algos.tokens import Reduction
from agentrl_lab.base.settings import DataSettings, ModelEvalSettings
from agentrl_lab.lm.precision import Precision
from agentrl_lab.rl.methods import LOSSES, POLICY_LOSSES
from agentrl_lab.utils.objects import Code, Rows, name_of
from agentrl_lab.utils.plugins import is_users_code
from agentrl_lab.utils.settings import Feature, Mark, Settings, listed


class RolloutSettings(Settings):
    engine: Literal["local", "vllm", "ray"] = "local"
    """What samples the training episodes. Held-out ones are always sampled here."""
    staleness: int = Field(default=0, ge=0)
    """Above 0, sampling overlaps the update, with weights up to this many steps old."""
    precision: Precision | None = None
    """The sampler's, if not the trainer's. Ray's workers on other CPUs take `float32`."""
    prompts: Annotated[int, Mark.TRAINING] = Field(default=8, ge=1)
    """Tasks in each step."""
    samples: Annotated[int, Mark.TRAINING] = Field(default=8, ge=1)
    """Episodes for each task: the size of a group."""
    max_new_tokens: int = Field(default=256, ge=1)
    """The longest reply, in each turn."""
    max_turns: int = Field(default=16, ge=1)
    """The most turns in an episode."""
    max_context: Annotated[int, Mark.REMEASURED] = Field(default=4096, ge=2)
    """The most tokens in one seat's conversation, if the model allows as many."""
    temperature: Annotated[float, Mark.TRAINING] = Field(default=1.0, gt=0)
    """Divides the logits, in sampling and in the update alike."""
    top_p: Annotated[float, Mark.TRAINING] = Field(default=1.0, gt=0, le=1)
    """Sample from the likeliest tokens that hold this much probability."""
    batch_size: Annotated[int, Mark.MEMORY] = Field(default=64, ge=1)
    """Episodes in progress, and replies sampled, at once. It bounds the KV cache's memory."""
    constrain: bool = True
    """Where the environment lists the legal replies, sample and train among those only."""
    store_every: Annotated[int, Mark.RESUMABLE, Mark.TRAINING] = Field(default=1, ge=1)
    """Keep the training episodes of every step whose number this divides. If that is none of the
    first four, keep those too."""


class SelectionSettings(Feature):
    method: Literal["all", "filter", "balanced"] = "all"
    """Which episodes are learned from. `filter` replaces groups whose rewards are all equal with
    new prompts. `balanced` plays each prompt until it has both successes and failures."""
    max_rounds: int = Field(default=4, ge=1)
    """The most rounds of sampling in one step, for both."""
    keep: int = Field(default=4, ge=2, multiple_of=2)
    """For `balanced`: episodes kept for each prompt, half of each kind if possible."""
    success_above: float = 0.5
    """For `balanced`: an episode with a higher reward is a success."""


class CurriculumSettings(Settings):
    pass_rates: str = ""
    """Train on the tasks that can be learned. Either a folder from `eval --split train --out`, or
    `live` to learn the pass rates as the run goes."""
    min_pass_rate: float = Field(default=0.01, ge=0, le=1)
    """The lowest pass rate that is trained on. 0 keeps the tasks that were never solved."""
    max_pass_rate: float = Field(default=0.99, ge=0, le=1)
    """The highest. 1 keeps those that were always solved."""
    easy_first: str = ""
    """Move from easy tasks to hard ones: by the stored `pass_rate`, or by a column of yours whose
    numbers rise with difficulty."""

    def __bool__(self) -> bool:
        return bool(self.pass_rates or self.easy_first)

    @model_validator(mode="after")
    def _it_can_be_followed(self) -> Self:
        if self.min_pass_rate > self.max_pass_rate:
            raise ValueError("min_pass_rate is above max_pass_rate")
        if self.easy_first == "pass_rate" and self.pass_rates in ("", "live"):
            raise ValueError("easy_first=pass_rate needs a stored evaluation in pass_rates")
        return self


def _read_shares(text: str, setting: str) -> dict[str, float]:
    shares: dict[str, float] = {}
    for entry in listed(text) if text else []:
        share, star, name = entry.partition("*")
        share, name = (share.strip(), name.strip()) if star else ("1", entry)
        is_share = re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,9}", share) and float(share) > 0
        if not (name and is_share) or name in shares:
            raise ValueError(
                f"'{entry}' in {setting} must be a new name, after a share above 0 if it has one, "
                "as in 2*past"
            )
        shares[name] = float(share)
    return shares


class LeagueSettings(Feature):
    opponents: str = ""
    """For a game with sides: whom the policy meets, with shares, as in `self,2*past,random`. `self`
    trains both sides, `past` is an earlier copy, `model:NAME` is a frozen model, and any other name
    is a script of the environment's."""
    by_side: dict[str, str] = Field(default={})
    """From a side to the opponents that the policy meets on it, in place of `league.opponents`."""
    focus: float = Field(default=0.0, ge=0)
    """Each share is multiplied by the policy's recent rate of losses there, to this power."""
    snapshot_every: int = Field(default=20, ge=1)
    """Steps between the copies that `past` is drawn from. The first is the starting model."""
    keep: int = Field(default=10, ge=1)
    """How many of the latest copies it is drawn from. Each is a whole model, held in memory and in
    every checkpoint."""
    eval: str = ""
    """The opponents in held-out games, with commas between. By default those of `league.opponents`,
    without `self` and `past`."""

    @property
    def shares(self) -> dict[str, float]:
        return _read_shares(self.opponents, "league.opponents")

    @property
    def shares_by_side(self) -> dict[str, dict[str, float]]:
        return {s: _read_shares(text, f"league.by_side.{s}") for s, text in self.by_side.items()}

    @property
    def names(self) -> set[str]:
        """Every opponent of any side."""
        return set(self.shares).union(*self.shares_by_side.values())

    @property
    def eval_opponents(self) -> list[str]:
        return listed(self.eval) if self.eval else []

    @model_validator(mode="after")
    def _the_opponents_can_be_read(self) -> Self:
        if self.names and {"self", "past"} & set(self.eval_opponents):
            raise ValueError("league.eval takes opponents that never change, so not self or past")
        return self


class TeacherSettings(Feature):
    model: str = ""
    """For on-policy distillation: a model or run with the policy's tokenizer. Each token's loss is
    then KL(policy ‖ teacher)."""
    reward_weight: float = Field(default=0.0, ge=0)
    """The weight of the usual RL loss beside it. At 0 the reward is only logged."""


class OverlongSettings(Feature):
    buffer: int = Field(default=0, ge=0)
    """Above 0, the reward falls over this many tokens before the limit."""
    limit: int | None = Field(default=None, ge=1)
    """Counted in the tokens that the model wrote in an episode. With one turn, it is by default
    `rollout.max_new_tokens`."""
    factor: float = Field(default=1.0, gt=0)
    """What an episode at the limit loses."""


class AlgoSettings(Settings):
    estimator: Code = "group_norm"
    """How rewards become advantages. The common names, such as `ppo` and `grpo`, work too.
    One of `gae`, `reinforce`, `reinforce_baseline`, `rloo`, `group_norm` and `dr_grpo`, a name that
    you registered, or a Python file with `estimator(rewards)`."""
    loss: Code = "ppo"
    """The policy loss: `ppo`, `cispo`, a name that you registered, or a Python file with
    `policy_loss`."""
    clip_low: float = Field(default=0.2, gt=0)
    """How far below 1 a token's probability ratio is clipped. For `cispo`, that clips its
    weight, and 1 or more sets no lower bound."""
    clip_high: float = Field(default=0.2, gt=0)
    """How far above 1 that ratio is clipped."""
    ratio: Literal["token", "sequence"] = "token"
    """`sequence` clips one ratio for a whole sample, the geometric mean of its tokens' (GSPO)."""
    correction: Literal["auto", Correction] = "auto"
    """Weigh each token for the gap between sampler and trainer. `auto` is `tis` with
    `rollout.staleness`, and otherwise `none`."""
    correction_low: float | None = Field(default=None, ge=0, le=1)
    """The lower bound on that weight. By default 0 for `tis`, and 0.5 for the others."""
    correction_high: float = Field(default=5.0, ge=1)
    """The upper bound."""
    entropy_coef: float = Field(default=0.0, ge=0)
    """The weight of the entropy bonus."""
    reduction: Reduction = "token_mean"
    """Whether every token or every sequence weighs the same in the loss."""
    unit: Literal["trajectory", "turn"] = "trajectory"
    """A training sample: a seat's whole conversation, or one reply with all that came before."""
    credit: Literal["episode", "turn", "step"] = "episode"
    """What a reply is scored by: its episode's total reward, or the reward-to-go from its `turn`.
    `step` adds a comparison with the group's other replies to the same message (GiGPO)."""
    step_gamma: float = Field(default=0.95, ge=0, le=1)
    """For `credit=step`: the discount for each turn in that comparison."""
    step_weight: float = Field(default=1.0, ge=0)
    """For `credit=step`: the weight of that comparison, beside 1 for the episode's."""
    mask_observations: bool = True
    """`false` also trains on what the environment said between replies, to show the harm."""
    divide_by_length: bool = False
    """Divide each advantage by the number of replies in its episode."""
    epochs: int = Field(default=1, ge=1)
    """Passes over each step's episodes."""
    minibatches: int = Field(default=1, ge=1)
    """Updates in each pass. Where contexts are replaced, a group's samples stay together."""
    kl_coef: float = Field(default=0.0, ge=0)
    """The weight of the KL penalty towards the starting model."""
    kl_in: Literal["reward", "loss"] = "loss"
    """Whether the penalty is taken off each token's reward, or added to the loss."""
    kl_estimator: KLEstimator | None = None
    """`k1`, `k2` or `k3`. By default `k1` in the reward and `k3` in the loss."""
    kl_correction: bool = False
    """Multiply the KL in the loss by the probability ratio, as TRL does. The gradient of `k3` is
    then that of KL(policy ‖ reference), and without it that of KL(reference ‖ policy)."""
    kl_target: float | None = Field(default=None, gt=0)
    """Adapt `kl_coef` after each step, to hold the KL near this many nats an episode."""
    kl_rate: float = Field(default=0.1, gt=0, le=4)
    """How fast it adapts: by at most a fifth of this share a step."""
    log_kl: bool = False
    """Measure the KL even with no penalty. That costs a copy of the model and a forward pass."""
    gamma: float = Field(default=1.0, ge=0, le=1)
    """The discount for each token. Only `gae` and `reinforce` take one."""
    lam: float = Field(default=1.0, ge=0, le=1)
    """GAE's λ, for `gae`: 0 relies on the critic, and 1 on the rewards."""
    value_clip: float = Field(default=0.5, gt=0)
    """The change in a critic's value at which its loss is clipped, for `gae`."""
    critic_lr: Annotated[float | None, Mark.RESUMABLE] = Field(default=None, gt=0)
    """The critic's learning rate, for `gae`. By default ten times `optim.lr`."""

    @field_validator("estimator", "loss")
    @classmethod
    def _known(cls, name: Any, info: ValidationInfo) -> Any:
        """A stored run must open even if only the program that trained it registered the name."""
        if is_users_code(name):
            return name
        is_loss = info.field_name == "loss"
        name, known = (
            (name, [*LOSSES, *POLICY_LOSSES]) if is_loss else (estimator_name(name), [*ESTIMATORS])
        )
        if name not in known and info.context != "stored":
            raise ValueError(f"give one of {', '.join(map(repr, known))}, or a Python file")
        return name

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.kl_target and not self.kl_coef:
            raise ValueError("kl_target needs a kl_coef above 0 to start from")
        if self.gamma != 1 and self.chosen_estimator.within_group:
            raise ValueError(f"{self.estimator} compares whole episodes, so gamma must be 1")
        if self.credit == "step" and not self.chosen_estimator.within_group:
            raise ValueError("credit=step needs an estimator with groups, such as group_norm")
        uses_sampled = (
            self.correction not in ("none", "auto") or self.needs_reference or self.unit == "turn"
        )
        if uses_sampled and not self.mask_observations:
            raise ValueError("mask_observations=false takes no correction, KL or unit=turn")
        if self.gamma != 1 and self.unit == "turn":
            raise ValueError("gamma discounts within a sample, so with unit=turn it must be 1")
        return self

    @property
    def chosen_estimator(self) -> Estimator:
        """A user's own compares a group, like GRPO. Reading a config runs no file of theirs."""
        return ESTIMATORS.get(name_of(self.estimator), ESTIMATORS["group_norm"])

    def unused_settings(self) -> dict[str, str]:
        reasons = {
            "lam value_clip critic_lr": not self.chosen_estimator.has_critic
            and "the estimator has no critic",
            "kl_correction": self.kl_in == "reward" and "the KL is in the reward",
            "kl_in kl_estimator kl_correction": not self.kl_coef and "algo.kl_coef is 0",
            "step_gamma step_weight": self.credit != "step" and "algo.credit is not step",
            "kl_rate": not self.kl_target and "there is no algo.kl_target",
            "correction_low correction_high": self.correction == "none"
            and "algo.correction is none",
        }
        return {f"algo.{key}": why for keys, why in reasons.items() if why for key in keys.split()}

    @property
    def needs_reference(self) -> bool:
        return bool(self.kl_coef) or self.log_kl

    @property
    def chosen_kl_estimator(self) -> KLEstimator:
        return self.kl_estimator or ("k1" if self.kl_in == "reward" else "k3")


class RLEvalSettings(ModelEvalSettings):
    temperature: float = Field(default=0.0, ge=0)
    """For held-out replies. 0 takes the likeliest token."""
    samples: int = Field(default=1, ge=1)
    """Episodes for each held-out task. With several, pass@k is measured too."""
    both_starts: Annotated[bool, Mark.RESUMABLE, Mark.TRAINING] = True
    """Measure the start both greedily and by sampling, and count the gain from the better."""

    @model_validator(mode="after")
    def _samples_can_differ(self) -> Self:
        if self.samples > 1 and not self.temperature:
            raise ValueError("greedy samples are all the same, so set eval.temperature above 0")
        return self


class WarmStartSettings(Feature):
    steps: int = Field(default=0, ge=0)
    """Steps of SFT before RL. `before` is measured after them."""
    data: Rows = "random"
    """Chats to imitate: a file, a hub data set or a generated set, or several in equal shares, with
    commas between. `labels` imitates the training rows' own answers. `random` and `random-replies`
    play the environment's legal replies at random."""
    batch_size: int = Field(default=8, ge=1)
    """Chats in each step."""
    lr: float = Field(default=1e-4, gt=0)
    """Its learning rate, which falls to zero. By default a real model takes 1e-5, or 4e-4 with
    LoRA. `optim.freeze` does not apply to it."""
    optimizer: Literal["adam", "muon"] | None = None
    """Its optimiser, if not `optim.name`."""


class DeliverSettings(Feature):
    enabled: bool = False
    """Also store the data, evaluate every stage, and write a model card and an OpenRLHF export."""
    ablation: str = ""
    """Settings to measure the trained model under as well, as in `tools.disabled=stock`."""


class SourceSettings(DataSettings):
    train: Rows = ""
    """Its rows. With only `eval`, the source is watched: measured, and never trained on."""
    weight: float = Field(default=1.0, ge=0)
    """Its share of each step's tasks, relative to the others' weights. At 0 it is watched."""
    env: Code | None = None
    """Its environment, if not the config's."""
    env_args: dict[str, Any] | None = None
    """Its keyword arguments for `make_env`, if not the config's."""
    reward: Code | None = None
    """Its reward, if not the config's."""
    system_prompt: str | None = None
    """Its system prompt, if not the config's."""

    @property
    def is_watched(self) -> bool:
        return not (self.weight and name_of(self.train))

    @model_validator(mode="after")
    def _it_has_rows(self) -> Self:
        if not name_of(self.held_out):
            raise ValueError("a source needs `train`, or `eval` alone to be watched")
        return self
