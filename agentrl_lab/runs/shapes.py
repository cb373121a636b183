"""What readers count on in a run folder's files, so that damage is named as the file is read.

Keys that are not listed here pass unchecked.
"""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentrl_lab.errors import UserError


class Shape(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Versioned(Shape):
    format: int = 1


class Config(Shape):
    trainer: str
    optim: dict[str, Any] = {}
    algo: dict[str, Any] = {}
    rollout: dict[str, Any] = {}
    tools: dict[str, Any] = {}


class Summary(Shape):
    metric: str
    before: float
    after: float
    n_eval: int = Field(ge=1)
    seconds: float = Field(allow_inf_nan=False)
    steps: int
    code: dict[str, str] = {}
    eval_before: dict[str, float] = {}
    eval_after: dict[str, float] = {}
    starts: dict[str, float] = {}


class Measurement(Versioned):
    target: str
    split: Literal["train", "eval"]
    metric: str
    figures: dict[str, float]
    n_eval: int = Field(ge=1)


class PassRate(Shape):
    key: str
    pass_rate: float = Field(ge=0, le=1)


class Command(Shape):
    recipe: str | None
    keys: list[str]


class Change(Shape):
    step: int
    change: str


class Inputs(Shape):
    command: Command
    digests: dict[str, str]
    changes: list[Change]


class Trained(Shape):
    prompts: list[str]
    tasks: list[str]


class Stage(Shape):
    name: str
    score: float
    n_eval: int = Field(ge=1)


class Evaluation(Shape):
    steps: int
    stages: list[Stage]


class Step(Shape):
    step: int


class Metrics(Step):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, float]


class StoredStep(Step):
    split: str


class Task(Shape):
    query: str
    ground_truth: Any
    source: str


class Message(Shape):
    role: str
    content: str


class Seat(Shape):
    messages: list[Message]


class Episode(StoredStep):
    task: Task
    reward: float
    rewards: list[float]
    scores: dict[str, float]
    end: str
    truncated: Any
    seats: dict[str, Seat]


def check(value: Any, shape: type[Shape], where: object) -> None:
    if not isinstance(value, dict):
        raise UserError(f"{where} is damaged: it holds {value!r:.40}, not keys and values.")
    try:
        shape.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        raise UserError(f"{where} is damaged: {key!r}: {first['msg']}.") from error
