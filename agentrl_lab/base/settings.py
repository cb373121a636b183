"""The settings that trainers share. Defaults suit a real pretrained model; recipes adjust them."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, field_validator, model_validator

from agentrl_lab.data.registry import GENERATED
from agentrl_lab.lm.precision import Wanted
from agentrl_lab.runs.trackers import LogSettings
from agentrl_lab.utils.objects import Code, Rows, name_of
from agentrl_lab.utils.settings import Feature, Mark, Settings, as_typed


class OptimSettings(Settings):
    lr: Annotated[float, Mark.RESUMABLE, Mark.TRAINING] = Field(default=1e-6, gt=0)
    """The learning rate."""
    schedule: Annotated[Literal["constant", "linear"], Mark.TRAINING] = "constant"
    """`linear` lowers the rate to zero over the run."""
    warmup: Annotated[int, Mark.TRAINING] = Field(default=0, ge=0)
    """Steps over which the rate first rises from zero. RL on a real model takes 2 by default."""

    def scale(self, step: int, steps: int) -> float:
        """The share of `lr` to use at this step, counting from 1."""
        decay = 1 - (step - 1) / steps if self.schedule == "linear" else 1.0
        return decay * min(1.0, step / (self.warmup + 1))


class EvalSettings(Settings):
    limit: int = Field(default=100, ge=1)
    """How many held-out tasks or episodes to measure on, at most."""
    every: Annotated[int, Mark.RESUMABLE, Mark.TRAINING] = Field(default=0, ge=0)
    """Also measure every this many steps. 0 measures only before and after."""
    patience: Annotated[int, Mark.RESUMABLE, Mark.TRAINING] = Field(default=0, ge=0)
    """Above 0, stop early after this many measurements in a row that do not beat the best."""
    goal: Literal["max", "min"] | None = None
    """Whether a higher or a lower metric is better. By default lower for a loss or an error."""


class CheckpointSettings(Settings):
    every: int = Field(default=50, ge=0)
    """Steps between checkpoints. 0 saves only at the end."""
    keep: int = Field(default=1, ge=1)
    """How many of the latest to keep."""
    best: bool = False
    """Also keep the weights with the best held-out metric, in `best/`. It needs `eval.every`."""


class RunConfig(Settings):
    """What all trainers share."""

    trainer: str
    """Which training loop runs."""
    seed: Annotated[int, Mark.TRAINING] = Field(default=0, ge=0, lt=2**32)
    """Fixes everything random in training. The held-out tasks do not depend on it."""
    steps: Annotated[int, Mark.RESUMABLE, Mark.TRAINING] = Field(default=100, ge=1)
    """How many training steps to take."""
    optim: OptimSettings = OptimSettings()
    eval: EvalSettings = EvalSettings()
    checkpoint: Annotated[CheckpointSettings, Mark.RESUMABLE, Mark.TRAINING] = CheckpointSettings()
    log: Annotated[LogSettings, Mark.RESUMABLE, Mark.TRAINING] = LogSettings()

    @model_validator(mode="after")
    def _progress_is_measured(self) -> Self:
        if (self.eval.patience or self.checkpoint.best) and not self.eval.every:
            raise ValueError("eval.patience and checkpoint.best need eval.every above 0")
        return self

    def unused_settings(self) -> dict[str, str]:
        """The keys and sections that this config makes pointless, each with the reason."""
        unused = {}
        for name, section in self:
            if isinstance(section, Feature) and not section:
                switch, value = next(iter(section))
                unused[name] = f"{name}.{switch} is {as_typed(value) or 'empty'}"
        return unused


class DataSettings(Settings):
    train: Rows
    """A file, a hub data set, or the name of one of the course's generated sets. From
    Python, also a list of dicts or a `datasets.Dataset`."""
    eval: Rows | None = None
    """Held-out rows. Without it, part of `data.train` is set aside."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Which of your columns holds each field, as in `data.columns.query=Body`."""
    convert: Code | None = None
    """A Python file whose `convert(row)` reshapes each row."""

    @property
    def held_out(self) -> Any:
        return self.train if self.eval is None else self.eval

    @property
    def has_own_eval(self) -> bool:
        held_out, train = self.held_out, self.train
        return held_out != name_of(train) if isinstance(held_out, str) else held_out is not train


class ModelOptimSettings(OptimSettings):
    name: Annotated[Literal["adam", "muon"], Mark.TRAINING] = "adam"
    """The optimiser. Muon, which pretrained the tiny model, also teaches it new things faster."""
    freeze: Annotated[str, Mark.TRAINING] = ""
    """Weights that do not learn: those with any of these in their names, as in `embed,mlp`."""
    max_grad_norm: Annotated[float, Mark.RESUMABLE, Mark.TRAINING] = Field(default=1.0, gt=0)
    """A longer gradient is scaled down to this length."""
    micro_batch_tokens: Annotated[int, Mark.MEMORY] = Field(default=1024, ge=1)
    """Tokens in one backward pass. It bounds memory and does not change the result."""

    @property
    def frozen(self) -> list[str]:
        return list(filter(None, map(str.strip, self.freeze.split(","))))


class LoraSettings(Feature):
    rank: int = Field(default=0, ge=0)
    """Above 0, only LoRA adapters of this rank learn, on every linear layer. Unless you set
    `optim.lr`, the recipe's is raised tenfold, to between 5e-5 and 1e-3."""
    alpha: int | None = Field(default=None, gt=0)
    """Adapters are scaled by alpha / rank. By default it is twice the rank."""


class ModelEvalSettings(EvalSettings):
    metric: str | None = None
    """The held-out figure that the run is judged by, if not the trainer's usual one."""
    judge: Code | None = None
    """A reward function that measures true quality and is never trained on: a registered name,
    or a Python file with `reward`. The generated sets bring their own."""


class ModelConfig(RunConfig):
    """What the language-model trainers share."""

    kind: ClassVar[str]  # of the rows that the trainer reads

    model: str = "tiny"
    """`tiny`, `tiny-sft`, a hub name, a model folder or a run folder."""
    device: Annotated[str, Mark.RESUMABLE] = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:1` or `mps`."""
    precision: Wanted = "auto"
    """Of the matrix products. `auto` is `bfloat16` for a model at least 512 wide on hardware that
    is fast at it, `float16` on other CUDA devices, and otherwise `float32`.
    Weights that learn stay in float32."""
    template_args: dict[str, Any] = Field(default_factory=dict)
    """Arguments for the policy's chat template, as in `template_args.enable_thinking=false`."""
    lora: Annotated[LoraSettings, Mark.TRAINING] = LoraSettings()
    data: DataSettings
    optim: ModelOptimSettings = ModelOptimSettings()
    eval: ModelEvalSettings = ModelEvalSettings()

    @field_validator("precision", mode="before")
    @classmethod
    def _short_names(cls, name: Any) -> Any:
        return {"bf16": "bfloat16", "fp16": "float16", "fp32": "float32"}.get(str(name), name)

    @field_validator("template_args")
    @classmethod
    def _truth_values(cls, given: dict[str, Any]) -> dict[str, Any]:
        """On the command line `false` is text, which a template would take for true."""
        words = {"true": True, "false": False}
        return {name: words.get(str(value).lower(), value) for name, value in given.items()}

    @property
    def stored(self) -> Wanted:
        """How the loaded weights are held. Under LoRA they never change, so they can be rounded."""
        return self.precision if self.lora.rank else "float32"

    def data_sources(self) -> Mapping[str, "ModelConfig"]:
        """The config of each source of data, by name. A single source has no name."""
        return {"": self}

    def has_hidden_state(self) -> bool:
        """Whether two rows with the same prompt can be different tasks."""
        return False

    def chosen_judge(self, *, one_turn: bool = True) -> Code | None:
        """The judge that the config names, or else the one that comes with its held-out data."""
        generated = GENERATED.get((name_of(self.data.held_out), self.kind))
        return self.eval.judge or (generated.judge if generated and one_turn else None)


class ReplyEvalSettings(ModelEvalSettings):
    temperature: float = Field(default=0.0, ge=0)
    """For the replies that a judge scores. 0 takes the likeliest token."""
    max_new_tokens: int = Field(default=256, ge=1)
    """The longest such reply."""
    batch_size: Annotated[int, Mark.MEMORY] = Field(default=64, ge=1)
    """Replies sampled at once."""
