"""The whole config of an RL run, and the checks that span its sections."""

import re
from typing import Any, Self

from pydantic import Field, model_validator

from agentrl_lab.base.settings import DataSettings, ModelConfig
from agentrl_lab.envs import EnvSettings
from agentrl_lab.envs.registry import env_sections
from agentrl_lab.rewards.calling import ScoringSettings
from agentrl_lab.rewards.llm_judge import LLMJudgeSettings
from agentrl_lab.rewards.rubric import RubricSettings
from agentrl_lab.rewards.shaping import parse_reward
from agentrl_lab.rl.settings import (
    AlgoSettings,
    DeliverSettings,
    LeagueSettings,
    OverlongSettings,
    RLEvalSettings,
    RolloutSettings,
    SelectionSettings,
    SourceSettings,
    TeacherSettings,
    WarmStartSettings,
)
from agentrl_lab.rollout.engines.settings import RaySettings, VllmSettings
from agentrl_lab.runs.trackers import LogSettings

WARM_START = "warm-start"  # the trainer, and its folder within a run


class RLConfig(EnvSettings, ModelConfig):
    kind = "prompts"
    model_config = EnvSettings.model_config

    reward: str = "answer"
    """A registered name, a Python file with `reward` or a function for OpenRLHF, TRL or verl, a
    reward model, or a sum such as `answer+0.1*format-0.002*length`. From Python, also a
    function."""
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """Several sources of tasks in place of `data`, as in `sources.maths.train=a.jsonl`."""
    scoring: ScoringSettings = ScoringSettings()
    llm_judge: LLMJudgeSettings = LLMJudgeSettings()
    rubric: RubricSettings = RubricSettings()
    teacher: TeacherSettings = TeacherSettings()
    warm_start: WarmStartSettings = WarmStartSettings()
    rollout: RolloutSettings = RolloutSettings()
    ray: RaySettings = RaySettings()
    vllm: VllmSettings = VllmSettings()
    selection: SelectionSettings = SelectionSettings()
    league: LeagueSettings = LeagueSettings()
    overlong: OverlongSettings = OverlongSettings()
    algo: AlgoSettings = AlgoSettings()
    eval: RLEvalSettings = RLEvalSettings()
    deliver: DeliverSettings = DeliverSettings()

    @property
    def chosen_algo(self) -> AlgoSettings:
        """`algo`, with the correction that `auto` stands for, and its bounds."""
        algo = self.algo
        if algo.correction == "auto":
            algo = algo.model_copy(
                update={"correction": "tis" if self.rollout.staleness else "none"}
            )
        return algo.model_copy(update={"correction_low": algo.correction_range[0]})

    @property
    def chosen_critic_lr(self) -> float:
        return self.algo.critic_lr or 10 * self.optim.lr

    @property
    def chosen_overlong_limit(self) -> int:
        return self.overlong.limit or self.rollout.max_new_tokens

    @property
    def paid_reward(self) -> str | None:
        """An environment that pays its own rewards is given more only if `reward` changed."""
        return None if self.spec.pays and self.reward == "answer" else self.reward

    @property
    def needs_groups(self) -> bool:
        only_distils = self.teacher.model and not self.teacher.reward_weight
        return bool(self.algo.chosen_estimator.within_group) and not only_distils

    @property
    def is_one_turn(self) -> bool:
        return all(source.spec.one_turn for source in self.data_sources().values())

    @classmethod
    def envs_named(cls, given: dict[str, Any]) -> list[Any]:
        sources = given.get("sources")
        listed = sources.values() if isinstance(sources, dict) else []
        return [given.get("env"), *(each.get("env") for each in listed if isinstance(each, dict))]

    def data_sources(self) -> dict[str, "RLConfig"]:
        configs = {}
        for name, source in self.sources.items():
            own = source.model_dump(exclude={"weight"}, exclude_none=True)
            data = {key: own.pop(key) for key in DataSettings.model_fields if key in own}
            inherited: dict[str, Any] = {"env_args": {}} if source.env else {}
            changes = inherited | own | {"data": DataSettings(**data), "sources": {}}
            configs[name] = self.model_copy(update=changes)
        return configs or {"": self}

    def has_hidden_state(self) -> bool:
        return self.spec.hidden_state(self)

    def unused_settings(self) -> dict[str, str]:
        sources, rollout = self.data_sources().values(), self.rollout
        envs = " and ".join(dict.fromkeys(f"env={source.env}" for source in sources))
        envs = f"agent={self.agent}" if self.agent else envs
        unused = super().unused_settings()
        unused |= {f"algo.{key}": why for key, why in self.chosen_algo.unused_settings().items()}
        read = {key for source in sources for key in (*source.spec.reads, source.env)}
        sections = ["system_prompt", "prompt_fields", "tools", "env_args", *env_sections()]
        unused |= {key: f"{envs} does not read it" for key in sections if key not in read}
        judges = [name for source in sources for name in parse_reward(source.reward)]
        reasons = {
            "reward": not any(s.paid_reward for s in sources) and f"{envs} pays its own rewards",
            "data": self.sources and "the data comes from `sources`",
            "llm_judge": "llm_judge" not in [*judges, self.eval.judge] and "no reward is llm_judge",
            "env": self.agent and "`agent` takes its place",
            "agent_timeout": not self.agent and "there is no agent",
            "rubric": "rubric" not in judges and "no reward is rubric",
            "teacher": not self.teacher.model and "there is no teacher.model",
            "context.notes_prompt": not self.context.notes_every and "context.notes_every is 0",
            "tools.use": all(s.env == "search" for s in sources) and "env=search has one tool",
            "scoring.on_timeout": not self.scoring.timeout and "there is no scoring.timeout",
            "rollout.max_turns": self.is_one_turn and f"{envs} has one turn",
            "ray": rollout.engine != "ray" and "rollout.engine is not ray",
            "vllm": rollout.engine != "vllm" and "rollout.engine is not vllm",
            "league": not self.league.opponents and "league.opponents is empty",
            "overlong": not self.overlong.buffer and "overlong.buffer is 0",
            "warm_start": not self.warm_start.steps and "warm_start.steps is 0",
            "deliver.ablation": not self.deliver.enabled and "deliver.enabled is false",
            "selection.max_rounds": self.selection.method == "all" and "selection.method is all",
        }
        if self.league.opponents and "past" not in self.league.names:
            copying = ["league.snapshot_every", "league.keep"]
            reasons |= dict.fromkeys(copying, "past is not among league.opponents")
        if self.selection.method != "balanced":
            balancing = ["selection.keep", "selection.success_above"]
            reasons |= dict.fromkeys(balancing, "selection.method is not balanced")
        return unused | {key: str(why) for key, why in reasons.items() if why}

    def warm_start_stage(self) -> "RLConfig":
        """The config of the warm start, which is a run of its own."""
        warm = self.warm_start
        rate = {"freeze": "", "lr": warm.lr, "schedule": "linear", "warmup": warm.steps // 10}
        rate["name"] = warm.optimizer or self.optim.name
        stage = {
            "trainer": WARM_START,
            "steps": warm.steps,
            "eval": RLEvalSettings(limit=self.eval.limit),
            "checkpoint": self.checkpoint.model_copy(update={"best": False}),
            "log": LogSettings(),
        }
        return self.model_copy(update=stage | {"optim": self.optim.model_copy(update=rate)})

    @model_validator(mode="after")
    def _groups_can_be_compared(self) -> Self:
        if self.rollout.samples < 2 and self.needs_groups:
            raise ValueError("rollout.samples must be at least 2 for a group to have a baseline")
        selection = self.selection
        if selection.method == "filter" and self.rollout.samples < 2:
            raise ValueError("selection.method=filter needs rollout.samples of at least 2")
        most = selection.max_rounds * self.rollout.samples
        if selection.method == "balanced" and selection.keep > most:
            raise ValueError(f"selection.keep is more than the {most} episodes that a task can get")
        return self

    @model_validator(mode="before")
    @classmethod
    def _sources_need_no_data(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {"data": {"train": ""}} | given if given.get("sources") else given

    @model_validator(mode="after")
    def _sources_can_be_mixed(self) -> Self:
        for name in (name for name in self.sources if not re.fullmatch(r"[\w-]+", name)):
            raise ValueError(f"the source '{name}' needs a name of letters, digits, _ and -")
        if self.sources and (self.warm_start.steps or self.deliver.enabled):
            raise ValueError(
                "a warm start and a delivered run take one source of data, not `sources`"
            )
        return self

    @model_validator(mode="after")
    def _a_league_can_be_played(self) -> Self:
        clashes = {
            "`sources`": self.sources,
            "rollout.staleness": self.rollout.staleness,
            "selection.method": self.selection.method != "all",
        }
        for name in (name for name, is_set in clashes.items() if is_set and self.league.opponents):
            raise ValueError(f"league.opponents cannot be combined with {name}")
        return self

    @model_validator(mode="after")
    def _the_soft_limit_fits(self) -> Self:
        overlong = self.overlong
        if overlong.buffer and not overlong.limit and not self.is_one_turn:
            raise ValueError("with several turns, set overlong.limit: the tokens for an episode")
        if overlong.buffer > (limit := self.chosen_overlong_limit):
            raise ValueError(f"overlong.buffer cannot exceed its limit of {limit} tokens")
        return self
