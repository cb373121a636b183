"""Every setting of every trainer. Defaults suit a real pretrained model; recipes adjust them."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from agentrl_lab.algos.estimators import ESTIMATORS
from agentrl_lab.classic.ppo import PPOSettings
from agentrl_lab.classic.reinforce import ReinforceSettings
from agentrl_lab.envs.choice import EnvSettings
from agentrl_lab.lm.precision import Wanted
from agentrl_lab.rollout.engines.settings import RaySettings, VllmSettings
from agentrl_lab.settings import Settings
from agentrl_lab.train.rl_settings import (
    AlgoSettings,
    OverlongSettings,
    RolloutSettings,
    SelectionSettings,
)

WARM_START = "warm-start"  # the trainer, and its folder within a run


class OptimSettings(Settings):
    lr: float = Field(default=1e-6, gt=0)
    """The learning rate."""
    schedule: Literal["constant", "linear"] = "constant"
    """`linear` lowers the rate to zero over the run."""
    warmup: int = Field(default=0, ge=0)
    """Steps over which the rate first rises from zero."""

    def scale(self, step: int, steps: int) -> float:
        """The share of `lr` to use at this step, counting from 1."""
        decay = 1 - (step - 1) / steps if self.schedule == "linear" else 1.0
        return decay * min(1.0, step / (self.warmup + 1))


class EvalSettings(Settings):
    limit: int = Field(default=100, ge=1)
    """How many held-out tasks or episodes to measure on, at most."""
    every: int = Field(default=0, ge=0)
    """Also measure every this many steps. 0 measures only before and after."""


class CheckpointSettings(Settings):
    every: int = Field(default=50, ge=0)
    """Steps between checkpoints. 0 saves only at the end."""
    keep: int = Field(default=1, ge=1)
    """How many of the latest to keep."""


class RunConfig(Settings):
    """What all trainers share."""

    trainer: str
    """Which training loop runs."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Fixes everything random in training. The held-out tasks do not depend on it."""
    steps: int = Field(default=100, ge=1)
    """How many training steps to take."""
    optim: OptimSettings = OptimSettings()
    eval: EvalSettings = EvalSettings()
    checkpoint: CheckpointSettings = CheckpointSettings()


class GymOptimSettings(OptimSettings):
    lr: float = Field(default=1e-3, gt=0)
    """The learning rate."""


class GymConfig(RunConfig):
    env: str = "CartPole-v1"
    """A Gymnasium id with discrete actions."""
    envs: int = Field(default=8, ge=1)
    """Copies of the environment that play side by side."""
    optim: GymOptimSettings = GymOptimSettings()


class ReinforceConfig(GymConfig):
    algo: ReinforceSettings = ReinforceSettings()


class PPOConfig(GymConfig):
    algo: PPOSettings = PPOSettings()


class DataSettings(Settings):
    train: str
    """A file, a hub data set, or the name of one of the course's generated sets."""
    eval: str | None = None
    """Held-out rows. Without it, part of `data.train` is set aside."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Which of your columns holds each field, as in `data.columns.query=Body`."""
    convert: str | None = None
    """A Python file whose `convert(row)` reshapes each row."""


class ModelOptimSettings(OptimSettings):
    name: Literal["adam", "muon"] = "adam"
    """The optimiser. Muon, which pretrained the tiny model, also teaches it new things faster."""
    freeze: str = ""
    """Weights that do not learn: those with any of these in their names, as in `embed,mlp`."""
    max_grad_norm: float = Field(default=1.0, gt=0)
    """A longer gradient is scaled down to this length."""
    micro_batch_tokens: int = Field(default=1024, ge=1)
    """Tokens in one backward pass. It bounds memory and does not change the result."""


class LoraSettings(Settings):
    rank: int = Field(default=0, ge=0)
    """Above 0, only LoRA adapters of this rank learn, on every linear layer. Raise `optim.lr`
    about tenfold with it."""
    alpha: int | None = Field(default=None, gt=0)
    """Adapters are scaled by alpha / rank. By default it is twice the rank."""


class ModelEvalSettings(EvalSettings):
    metric: str | None = None
    """The held-out figure that the run is judged by, if not the trainer's usual one."""
    judge: str | None = None
    """A reward function that measures true quality and is never trained on: a registered name,
    or a Python file with `reward`. The generated sets bring their own."""


class ModelConfig(RunConfig):
    """What the language-model trainers share."""

    kind: ClassVar[str]  # of the rows that the trainer reads

    model: str = "tiny"
    """`tiny`, `tiny-sft`, a hub name, a model folder or a run folder."""
    device: str = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:1` or `mps`."""
    precision: Wanted = "auto"
    """Of the matrix products. `auto` is `bfloat16` for a model at least 512 wide on hardware that
    is fast at it, and otherwise `float32`. Weights that learn stay in float32."""
    lora: LoraSettings = LoraSettings()
    data: DataSettings
    optim: ModelOptimSettings = ModelOptimSettings()
    eval: ModelEvalSettings = ModelEvalSettings()

    @field_validator("precision", mode="before")
    @classmethod
    def _short_names(cls, name: Any) -> Any:
        return {"bf16": "bfloat16", "fp32": "float32"}.get(str(name), name)

    @property
    def stored(self) -> Wanted:
        """How the loaded weights are held. Under LoRA they never change, so they can be rounded."""
        return self.precision if self.lora.rank else "float32"


class OfflineConfig(ModelConfig):
    """What the trainers that learn from written rows share."""

    batch_size: int = Field(default=16, ge=1)
    """Chats or pairs in each step."""
    max_length: int = Field(default=1024, ge=2)
    """Rows with more tokens are left out and counted, never cut short."""


class ReplyEvalSettings(ModelEvalSettings):
    temperature: float = Field(default=0.0, ge=0)
    """For the replies that a judge scores. 0 takes the likeliest token."""
    max_new_tokens: int = Field(default=256, ge=1)
    """The longest such reply."""
    batch_size: int = Field(default=64, ge=1)
    """Replies sampled at once."""


class SFTConfig(OfflineConfig):
    kind = "sft"

    eval: ReplyEvalSettings = ReplyEvalSettings()


class RewardConfig(OfflineConfig):
    kind = "preferences"


class DPOSettings(Settings):
    loss: Literal["dpo", "ipo"] = "dpo"
    """`ipo` aims for a fixed gap between the two replies, where `dpo` always wants more."""
    beta: float = Field(default=0.1, gt=0)
    """The weight of the implied KL penalty. Higher keeps the policy nearer to where it started."""
    label_smoothing: float = Field(default=0.0, ge=0, lt=0.5)
    """The share of labels assumed to be wrong."""
    sft_coef: float = Field(default=0.0, ge=0)
    """The weight of an SFT loss on the chosen replies, which keeps them from growing unlikely."""

    @model_validator(mode="after")
    def _smoothing_is_used(self) -> Self:
        if self.loss == "ipo" and self.label_smoothing:
            raise ValueError("label_smoothing applies to loss=dpo only")
        return self


class DPOConfig(OfflineConfig):
    kind = "preferences"

    algo: DPOSettings = DPOSettings()
    eval: ReplyEvalSettings = ReplyEvalSettings()


class RLEvalSettings(ModelEvalSettings):
    temperature: float = Field(default=0.0, ge=0)
    """For held-out replies. 0 takes the likeliest token."""
    samples: int = Field(default=1, ge=1)
    """Episodes for each held-out task. With several, pass@k is measured too."""

    @model_validator(mode="after")
    def _samples_can_differ(self) -> Self:
        if self.samples > 1 and not self.temperature:
            raise ValueError("greedy samples are all the same, so set eval.temperature above 0")
        return self


class WarmStartSettings(Settings):
    steps: int = Field(default=0, ge=0)
    """Steps of SFT before RL. `before` is measured after them."""
    data: str = "random"
    """Chats to imitate: a file, a hub data set or a generated set, or several in equal shares, with
    commas between. `random` and `random-replies` play the environment's legal replies at random."""
    batch_size: int = Field(default=8, ge=1)
    """Chats in each step."""
    lr: float = Field(default=1e-4, gt=0)
    """Its learning rate, which falls to zero. `optim.freeze` does not apply to it."""
    optimizer: Literal["adam", "muon"] | None = None
    """Its optimiser, if not `optim.name`."""


class DeliverSettings(Settings):
    enabled: bool = False
    """Also store the data, evaluate every stage, and write a model card and an OpenRLHF export."""
    ablation: str = ""
    """Settings to measure the trained model under as well, as in `tools.disabled=stock`."""


class RLConfig(EnvSettings, ModelConfig):
    kind = "prompts"

    reward: str = "answer"
    """A registered name, a Python file with `reward` or OpenRLHF's `reward_func`, a reward model,
    or a sum such as `answer+0.1*format-0.002*length`."""
    warm_start: WarmStartSettings = WarmStartSettings()
    rollout: RolloutSettings = RolloutSettings()
    ray: RaySettings = RaySettings()
    vllm: VllmSettings = VllmSettings()
    selection: SelectionSettings = SelectionSettings()
    overlong: OverlongSettings = OverlongSettings()
    algo: AlgoSettings = AlgoSettings()
    eval: RLEvalSettings = RLEvalSettings()
    deliver: DeliverSettings = DeliverSettings()

    @property
    def chosen_critic_lr(self) -> float:
        return self.algo.critic_lr or 10 * self.optim.lr

    @property
    def chosen_overlong_limit(self) -> int:
        return self.overlong.limit or self.rollout.max_new_tokens

    @property
    def paid_reward(self) -> str | None:
        """An environment that pays its own rewards is given more only if `reward` changed."""
        return None if self.env_pays and self.reward == "answer" else self.reward

    def warm_start_stage(self) -> "RLConfig":
        """The config of the warm start, which is a run of its own."""
        warm = self.warm_start
        rate = {"freeze": "", "lr": warm.lr, "schedule": "linear", "warmup": warm.steps // 10}
        rate["name"] = warm.optimizer or self.optim.name
        stage = {
            "trainer": WARM_START,
            "steps": warm.steps,
            "eval": RLEvalSettings(limit=self.eval.limit),
        }
        return self.model_copy(update=stage | {"optim": self.optim.model_copy(update=rate)})

    @model_validator(mode="after")
    def _groups_can_be_compared(self) -> Self:
        if self.rollout.samples < 2 and ESTIMATORS[self.algo.estimator].within_group:
            raise ValueError("rollout.samples must be at least 2 for a group to have a baseline")
        selection = self.selection
        if selection.method == "filter" and self.rollout.samples < 2:
            raise ValueError("selection.method=filter needs rollout.samples of at least 2")
        most = selection.max_rounds * self.rollout.samples
        if selection.method == "balanced" and selection.keep > most:
            raise ValueError(f"selection.keep is more than the {most} episodes that a task can get")
        return self

    @model_validator(mode="after")
    def _the_soft_limit_fits(self) -> Self:
        overlong = self.overlong
        if overlong.buffer and not overlong.limit and self.env != "single_turn":
            raise ValueError("with several turns, set overlong.limit: the tokens for an episode")
        if overlong.buffer > (limit := self.chosen_overlong_limit):
            raise ValueError(f"overlong.buffer cannot exceed its limit of {limit} tokens")
        return self


CONFIGS: dict[str, type[RunConfig]] = {
    "reinforce": ReinforceConfig,
    "ppo": PPOConfig,
    "sft": SFTConfig,
    "reward": RewardConfig,
    "dpo": DPOConfig,
    "rl": RLConfig,
    WARM_START: RLConfig,
}
