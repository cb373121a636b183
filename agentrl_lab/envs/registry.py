"""From a config's `env` to a way of making environments, with what they need and offer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import (
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.context import ContextSettings, ManagedContext
from agentrl_lab.envs.protocol import MakeEnv
from agentrl_lab.errors import UserError, suggest
from agentrl_lab.messages import Message
from agentrl_lab.tools.toolbox import Toolbox, ToolSettings
from agentrl_lab.utils.objects import Code, name_of
from agentrl_lab.utils.settings import Mark, Settings, explain

AGENT = "your agent"  # what stands in for `env` when `agent` is set


class EnvSettings(Settings):
    """The part of a config that describes the environment.

    A registered environment that has settings adds a section under its own name.
    """

    model_config = ConfigDict(extra="allow")

    env: Code = "single_turn"
    """A registered environment, such as `tools`, a Python file with `make_env(task)` or TRL's
    `environment_factory`, an OpenEnv server's address, or `textarena:GAME`. From Python, also a
    class."""
    agent: Code = ""
    """In place of `env`: a Python file whose `async def run(task, base_url)` calls the model with
    any OpenAI client, and returns the reply to be rewarded."""
    agent_timeout: Annotated[float, Mark.RESUMABLE] = Field(default=120.0, gt=0)
    """Seconds that the agent may take between two calls, before its episode fails."""
    env_args: dict[str, Any] = Field(default_factory=dict)
    """Keyword arguments for your `make_env`, as in `env_args.size=9`."""
    system_prompt: str = ""
    """Put before each query. With `env=tools` it is a template, with the fields `{tools}`,
    `{tool_names}` and `{answer_format}`."""
    prompt_fields: dict[str, str] = Field(default_factory=dict)
    """More fields for that template, as in `prompt_fields.topic=money`."""
    tools: ToolSettings = ToolSettings()
    context: ContextSettings = ContextSettings()

    @model_validator(mode="before")
    @classmethod
    def _only_the_sections_in_use(cls, given: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in given.items() if key in cls.model_fields}
        used = cls.envs_named(given)
        for name, section in env_sections().items():
            try:
                if name in used:
                    kept[name] = section.model_validate(given.get(name, {}))
                elif name in given:
                    section.model_validate(given[name])
            except ValidationError as error:
                raise explain(error, f"{name}.") from error
        return kept

    @classmethod
    def envs_named(cls, given: dict[str, Any]) -> list[Any]:
        return [given.get("env")]

    @property
    def spec(self) -> "EnvSpec":
        return find_env(AGENT if self.agent else name_of(self.env))

    def build_envs(self) -> MakeEnv:
        make_env = self.spec.build(self)
        if not self.context.is_managed:
            return make_env
        return lambda task: ManagedContext(make_env(task), self.context)

    @property
    def own_settings(self) -> Any:
        """The section that the environment was registered with."""
        return (self.model_extra or {})[name_of(self.env)]


@dataclass(frozen=True)
class ChatTools:
    """What `agentrl-lab chat` needs to let a person take the user's part."""

    toolbox: Toolbox | None
    schemas: list[dict[str, Any]]
    system_prompt: str
    note: str = ""


@dataclass(frozen=True)
class EnvSpec:
    """What a kind of environment needs and offers.

    Attributes:
        build: called once for a run, with its config. It returns `make_env(task)`.
        settings: the class of its own section in the config, which `config.own_settings` holds.
        files: the keys of that section that may name a file or folder, which an export copies.
        reads: which of `system_prompt`, `prompt_fields`, `tools` and `env_args` it uses.
        pays: whether it has a reward of its own. If not, the config's `reward` pays.
        metric: the held-out score that a run is judged by, if not the reward.
        scores: those that every episode logs, which an export may pass on. None stands for all.
        one_turn: it asks only once.
        several_seats: it asks more than one seat.
        hidden_state: whether two rows with one prompt can be different tasks.
        chat_tools: for `agentrl-lab chat`. Without it, each line typed starts an episode.
        demonstration: rewrites a warm start's chat into the form that this environment expects.
        expert: given a row and the chat so far, the next reply that its label calls for, or "" if
            there is none. A warm start on `labels` imitates it.
        check_row: raises for a row that cannot be played. Every row is checked before training.
        reference: a reply that must get `accuracy` 1 in one turn, or "" if the row has none.
        at_once: how many episodes can be open at one time, of the number that is wanted.
    """

    build: Callable[[EnvSettings], MakeEnv]
    settings: type[Settings] | None = None
    reads: Sequence[str] = ("system_prompt", "prompt_fields", "tools", "env_args")
    pays: bool = True
    metric: str | None = None
    scores: Sequence[str] | None = ()
    one_turn: bool = False
    several_seats: bool = False
    hidden_state: Callable[[EnvSettings], bool] = lambda config: True
    chat_tools: Callable[[EnvSettings], ChatTools | None] = lambda config: None
    demonstration: Callable[[list[Message]], list[Message]] = lambda messages: messages
    expert: Callable[[Task, list[Message]], str] | None = None
    files: Sequence[str] = ()
    check_row: Callable[[Task], object] = lambda task: None
    reference: Callable[[Task], str] | None = None
    at_once: Callable[[EnvSettings, int], int] = lambda config, wanted: wanted


ENVS: dict[str, EnvSpec] = {}
FAMILIES: list[tuple[Callable[[str], bool], EnvSpec]] = []


def register_env(name: str, build: Callable[[EnvSettings], MakeEnv], **facts: Any) -> None:
    """Let `env` name an environment. `facts` are the other attributes of `EnvSpec`."""
    ENVS[name] = EnvSpec(build, **facts)


def register_family(matches: Callable[[str], bool], spec: EnvSpec) -> None:
    """For environments that are named by a pattern, such as a file's name or an address."""
    FAMILIES.append((matches, spec))


def env_sections() -> dict[str, type[Settings]]:
    return {name: spec.settings for name, spec in ENVS.items() if spec.settings}


def find_env(name: str) -> EnvSpec:
    """No user's code runs until the result's `build` is called."""
    for matches, spec in FAMILIES:
        if matches(name):
            return spec
    if name not in ENVS:
        raise UserError(
            f"env={name} is neither registered nor a Python file. {suggest(name, ENVS)}"
        )
    return ENVS[name]
