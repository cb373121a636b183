"""The whole config of an RL run, and the checks that span its sections."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from agentrl_lab.algos.off_policy import choose_correction
from agentrl_lab.base.settings import DataSettings, ModelConfig
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs import EnvSettings
from agentrl_lab.envs.registry import env_sections
from agentrl_lab.errors import UserError
from agentrl_lab.rewards.answers import is_matchable
from agentrl_lab.rewards.function_calls import expects_calls
from agentrl_lab.rewards.llm_judge import LLMJudgeSettings
from agentrl_lab.rewards.names import parse_reward
from agentrl_lab.rewards.rubric import RubricSettings
from agentrl_lab.rewards.scorer import ScoringSettings
from agentrl_lab.rl.settings import (
    AlgoSettings,
    CurriculumSettings,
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
from agentrl_lab.utils.log import log
from agentrl_lab.utils.objects import Code, name_of, readable
from agentrl_lab.utils.settings import Mark

WARM_START = "warm-start"  # the trainer, and its folder within a run
GRADES_ANSWERS = {"answer", "strict_integer", "em", "f1", "calls"}
CHECKS_THE_TRUTH = GRADES_ANSWERS | {"exact_match"}


class RLConfig(EnvSettings, ModelConfig):
    kind = "prompts"
    model_config = EnvSettings.model_config

    reward: Code = "answer"
    """A registered name, a Python file with `reward` or a function for OpenRLHF, TRL or verl, a
    reward model, or a sum such as `answer+0.1*format-0.002*length`. From Python, also a
    function."""
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """Several sources of tasks in place of `data`, as in `sources.maths.train=a.jsonl`. If all are
    only watched, as in `sources.maths.eval=b.jsonl`, `data` is still trained on."""
    scoring: Annotated[ScoringSettings, Mark.RESUMABLE] = ScoringSettings()
    llm_judge: LLMJudgeSettings = LLMJudgeSettings()
    rubric: RubricSettings = RubricSettings()
    teacher: Annotated[TeacherSettings, Mark.TRAINING] = TeacherSettings()
    warm_start: Annotated[WarmStartSettings, Mark.TRAINING] = WarmStartSettings()
    rollout: RolloutSettings = RolloutSettings()
    ray: Annotated[RaySettings, Mark.RESUMABLE, Mark.TRAINING] = RaySettings()
    vllm: Annotated[VllmSettings, Mark.RESUMABLE, Mark.TRAINING] = VllmSettings()
    selection: Annotated[SelectionSettings, Mark.TRAINING] = SelectionSettings()
    curriculum: Annotated[CurriculumSettings, Mark.TRAINING] = CurriculumSettings()
    league: LeagueSettings = LeagueSettings()
    overlong: OverlongSettings = OverlongSettings()
    algo: Annotated[AlgoSettings, Mark.TRAINING] = AlgoSettings()
    eval: RLEvalSettings = RLEvalSettings()
    deliver: DeliverSettings = DeliverSettings()

    @property
    def chosen_algo(self) -> AlgoSettings:
        """`algo`, with the correction that `auto` stands for, and its bounds."""
        algo = self.algo
        name, low = choose_correction(
            algo.correction, algo.correction_low, self.rollout.staleness > 0
        )
        return algo.model_copy(update={"correction": name, "correction_low": low})

    @property
    def chosen_critic_lr(self) -> float:
        return self.algo.critic_lr or 10 * self.optim.lr

    @property
    def chosen_overlong_limit(self) -> int:
        return self.overlong.limit or self.rollout.max_new_tokens

    @property
    def episodes_per_update(self) -> int:
        return self.rollout.prompts * self.rollout.samples // self.algo.minibatches

    @property
    def paid_reward(self) -> Code | None:
        """An environment that pays its own rewards is given more only if `reward` changed."""
        return None if self.spec.pays and self.reward == "answer" else self.reward

    @property
    def only_distils(self) -> bool:
        return bool(self.teacher.model) and not self.teacher.reward_weight

    @property
    def needs_groups(self) -> bool:
        return bool(self.algo.chosen_estimator.within_group) and not self.only_distils

    @property
    def is_one_turn(self) -> bool:
        return all(source.spec.one_turn for source in self.data_sources().values())

    @property
    def trains_on_sources(self) -> bool:
        return not all(source.is_watched for source in self.sources.values())

    @classmethod
    def envs_named(cls, given: dict[str, Any]) -> list[Any]:
        sources = given.get("sources")
        listed = sources.values() if isinstance(sources, dict) else []
        return [given.get("env"), *(each.get("env") for each in listed if isinstance(each, dict))]

    def data_sources(self) -> dict[str, "RLConfig"]:
        configs = {} if self.trains_on_sources else {"": self.model_copy(update={"sources": {}})}
        for name, source in self.sources.items():
            own = {key: value for key, value in source if value is not None and key != "weight"}
            data = {key: own.pop(key) for key in DataSettings.model_fields if key in own}
            data |= {"train": "", "eval": source.held_out} if source.is_watched else {}
            inherited: dict[str, Any] = {"env_args": {}} if source.env else {}
            changes = inherited | own | {"data": DataSettings(**data), "sources": {}}
            configs[name] = self.model_copy(update=changes)
        return configs if self.sources else {"": self}

    def has_hidden_state(self) -> bool:
        return self.spec.hidden_state(self)

    def unused_settings(self) -> dict[str, str]:
        sources, engine = self.data_sources().values(), self.rollout.engine
        envs = " and ".join(dict.fromkeys(f"env={name_of(source.env)}" for source in sources))
        envs = readable(f"agent={name_of(self.agent)}" if self.agent else envs)
        read = {key for source in sources for key in (*source.spec.reads, name_of(source.env))}
        parts = {name_of(self.eval.judge)}.union(*(parse_reward(s.reward) for s in sources))
        sections = ["system_prompt", "prompt_fields", "tools", "env_args", *env_sections()]
        reasons = {key: key not in read and f"{envs} does not read it" for key in sections}
        reasons |= {
            key: key not in parts and f"no reward is {key}" for key in ("llm_judge", "rubric")
        }
        reasons |= {
            key: key != engine and f"rollout.engine is not {key}" for key in ("ray", "vllm")
        }
        reasons |= {
            "reward": not any(s.paid_reward for s in sources) and f"{envs} pays its own rewards",
            "data": self.trains_on_sources and "the data comes from `sources`",
            "env": bool(self.agent) and "`agent` takes its place",
            "rollout.max_turns": self.is_one_turn and f"{envs} has one turn",
            "curriculum.min_pass_rate": not self.curriculum.pass_rates and "no rates are measured",
            "curriculum.max_pass_rate": not self.curriculum.pass_rates and "no rates are measured",
            "scoring.on_timeout": not self.scoring.timeout and "there is no scoring.timeout",
        }
        unused = super().unused_settings() | self.chosen_algo.unused_settings()
        return unused | {key: why for key, why in reasons.items() if why}

    def check_rows(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            self.spec.check_row(task)
        if not self._grades_answers():
            return
        if unanswered := next((task for task in tasks if not task.ground_truth), None):
            raise UserError(
                f"{unanswered.source} has no answer to check replies against. "
                "Name its column with data.columns.ground_truth, or choose another reward."
            )
        if hopeless := [
            task for task in tasks if not (is_matchable(task.ground_truth) or expects_calls(task))
        ]:
            log.warning(
                f"no reply could match {len(hopeless)} of the {len(tasks)} answers, such as "
                f"{hopeless[0].ground_truth!r:.80} ({hopeless[0].source}). Name a column of short "
                "answers with data.columns.ground_truth, or choose another reward."
            )

    def usual_metric(self, held_out: Sequence[Task]) -> str:
        if self._grades_answers():
            return "f1" if "f1" in parse_reward(self.reward) else "accuracy"
        can_grade = self.spec.pays or all(task.ground_truth for task in held_out)
        return self.spec.metric if self.spec.metric and can_grade else "reward"

    def _grades_answers(self) -> bool:
        parts = parse_reward(self.reward)
        return not self.spec.pays and not GRADES_ANSWERS.isdisjoint(parts)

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
        for name in self.sources:
            if not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"the source '{name}' needs a name of letters, digits, _ and -")
        if self.sources and not (self.trains_on_sources or name_of(self.data.train)):
            raise ValueError("every source is only watched, so data.train is needed")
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
            "selection.method": self.selection,
            "a curriculum": self.curriculum,
        }
        for name, is_set in clashes.items():
            if is_set and self.league:
                raise ValueError(f"league.opponents cannot be combined with {name}")
        if self.curriculum.pass_rates == "live" and self.rollout.staleness:
            raise ValueError("curriculum.pass_rates=live cannot be combined with rollout.staleness")
        return self

    @model_validator(mode="after")
    def _the_soft_limit_fits(self) -> Self:
        overlong = self.overlong
        if overlong.buffer and not overlong.limit and not self.is_one_turn:
            raise ValueError("with several turns, set overlong.limit: the tokens for an episode")
        if overlong.buffer > (limit := self.chosen_overlong_limit):
            raise ValueError(f"overlong.buffer cannot exceed its limit of {limit} tokens")
        return self
