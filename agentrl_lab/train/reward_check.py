"""Before training, score some rows' own answers. A reward that refuses those is wrong."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn, cast

from agentrl_lab.data.order import shuffled
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs import MakeEnv, SingleTurnEnv
from agentrl_lab.envs.single_turn import labelled_reply
from agentrl_lab.errors import UserError
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.rewards.function_calls import expects_calls
from agentrl_lab.rewards.names import names_a_model
from agentrl_lab.rewards.protocol import Attempt, Reward
from agentrl_lab.rewards.registry import REWARDS
from agentrl_lab.rewards.scorer import Scorer
from agentrl_lab.rl import RLTrainer
from agentrl_lab.rl.config import CHECKS_THE_TRUTH, RLConfig
from agentrl_lab.rollout.collector import Collector
from agentrl_lab.rollout.rollouts import Rollouts, Source
from agentrl_lab.rollout.trajectory import Episode
from agentrl_lab.utils.log import log

ROWS, ROWS_FOR_USERS, IDLE_EPISODES = 32, 4, 16
ADVICE = "Mend the row or the reward. To train all the same, set scoring.check=false."
# A user's reward may want its answer in any of these.
FORMATS = ["### ANSWER: {} ###", "{}", "\\boxed{{{}}}", "#### {}", "The answer is {}."]
FORMATS += ["<think>\nI see.\n</think>\n<answer>{}</answer>"]


def check_rewards(config: RLConfig, policy: Policy, rollouts: Rollouts) -> None:
    """The built-in rewards and environments, whose formats are known."""
    for own, source, tasks in _samples(config, rollouts):
        if own.spec.reference:
            _check_env(own, policy, source.make_env, tasks)
        for part in source.scorer.rewards:
            if part.name in CHECKS_THE_TRUTH and tasks[0].ground_truth:
                _check_built_in(part, tasks)


@dataclass
class IdleWatch:
    """A callback that checks a user's reward, once a run's first episodes have taught nothing.

    Not sooner, since that reward may keep state or cost money, and may want a format of its own.
    """

    config: RLConfig
    trainer: RLTrainer
    n_idle: float = 0

    def __call__(self, step: int, metrics: Mapping[str, float]) -> None:
        rollouts, was_enough = self.trainer.rollouts, self.n_idle >= IDLE_EPISODES
        n_played = rollouts.tasks_per_step * rollouts.group_size
        self.n_idle += n_played if metrics.get("idle_groups") == 1 else -math.inf
        if self.n_idle >= IDLE_EPISODES and not was_enough:
            for own, source, tasks in _samples(self.config, rollouts):
                for part in filter(_is_users, source.scorer.rewards):
                    if own.spec.one_turn and tasks[0].ground_truth:
                        _check_users(part, self.trainer.policy, source, tasks[:ROWS_FOR_USERS])


def _samples(config: RLConfig, rollouts: Rollouts) -> Iterator[tuple[RLConfig, Source, list[Task]]]:
    if config.scoring.check and not config.only_distils:
        for name, own in config.data_sources().items():
            source = rollouts.sources[name]
            order = shuffled(len(source.tasks), 0)[:ROWS]
            if order:  # a watched source has no training rows
                yield own, source, [replace(source.tasks[n], data_source=name) for n in order]


def reference_reply(task: Task, form: str = FORMATS[0]) -> str:
    reply = labelled_reply(task, [])
    return reply if expects_calls(task) else form.format(reply)


def _check_env(config: RLConfig, policy: Policy, make_env: MakeEnv, tasks: list[Task]) -> None:
    assert config.spec.reference
    pairs = [(task, reply) for task in tasks if (reply := config.spec.reference(task))]
    episodes = _play(policy, make_env, pairs)
    failed = [
        (task, reply, " ".join(str(event["text"]) for event in episode.log))
        for (task, reply), episode in zip(pairs, episodes, strict=True)
        if not episode.scores.get("accuracy")
    ]
    if failed:
        _stop(f"env={config.env}", len(pairs), failed)
    if 2 * sum(e.n_actions > config.rollout.max_new_tokens for e in episodes) > len(episodes):
        log.warning("most reference solutions are longer than rollout.max_new_tokens. Raise it.")


def _check_built_in(part: Reward, tasks: list[Task]) -> None:
    form = "{}" if part.name == "exact_match" else FORMATS[0]
    failed, replies = [], [reference_reply(task, form) for task in tasks]
    for task, reply in zip(tasks, replies, strict=True):
        reply = reply.replace("_", "") if part.name == "strict_integer" else reply  # as in 1_000
        attempt = Attempt(task, [{"role": "assistant", "content": reply}])
        try:
            (result,) = cast(list[Any], part.score([attempt]))
        except (UserError, ValueError) as error:
            failed.append((task, reply, f"It fails: {error}"))
            continue
        if (earned := result["reward"] if isinstance(result, dict) else result) < 1:
            failed.append((task, reply, f"It earns {earned:g}."))
    if failed:
        _stop(f"The reward '{part.name}'", len(tasks), failed)


def _check_users(part: Reward, policy: Policy, source: Source, tasks: list[Task]) -> None:
    """Its scale and its format are unknown. So it fails only if nothing suggests that it works."""
    scorer = Scorer([replace(part, weight=1.0)], settings=source.scorer.settings)

    def earned(pairs: list[tuple[Task, str]], blind: bool = False) -> list[float] | None:
        episodes = _play(policy, lambda task: SingleTurnEnv(task, None), pairs)
        attempts = [episode.attempt(policy.chat, scorer) for episode in episodes]
        try:
            scored = scorer.score([*map(_without_truth, attempts)] if blind else attempts)
        except UserError:
            return None
        return None if any(each.failure for each in scored) else [sum(s.rewards) for s in scored]

    if earned([(tasks[0], "0")], blind=True) is not None:
        return  # it does not look at the truth
    for form in FORMATS:
        pairs = [(task, reference_reply(task, form)) for task in tasks]
        rewards = earned(pairs + [(task, form.format("-987")) for task in tasks]) or []
        if any(map(float.__gt__, rewards, rewards[len(tasks) :])):
            return
    why = "In no usual format does it earn more than a wrong answer. And so far, the model's "
    why += "replies to each task have all earned the same."
    _stop(f"The reward '{part.name}'", len(tasks), [(t, reference_reply(t), why) for t in tasks])


def _stop(culprit: str, count: int, failed: list[tuple[Task, str, str]]) -> NoReturn:
    task, reply, why = failed[0]
    raise UserError(
        f"{culprit} does not pay the reference answer in {len(failed)} of the {count} rows tried. "
        f"For {task.source or repr(task.query):.200}, that is:\n{reply:.600}\n{why}\n{ADVICE}"
    )


def _is_users(part: Reward) -> bool:
    """Judges and reward models have opinions, and no reference to check."""
    is_ours = str(getattr(REWARDS.get(part.name), "__module__", "")).startswith("agentrl_lab.")
    is_model = part.name in ("llm_judge", "rubric", "overlong") or names_a_model(part.name)
    return not (is_ours or is_model or hasattr(part.score, "__self__"))


class _Unreadable:
    """Stands in for the truth. A reward that does not fail on it does not look at the truth."""

    def _refuse(self, *_: object) -> Any:
        raise TypeError("The truth was read.")

    __eq__ = __hash__ = __str__ = __format__ = __bool__ = _refuse


def _without_truth(attempt: Attempt) -> Attempt:
    task, unreadable = attempt.task, cast(str, _Unreadable())
    row = {k: v if k in task.info or k == "prompt" else unreadable for k, v in task.row.items()}
    return replace(attempt, task=replace(task, ground_truth=unreadable, row=row))


@dataclass(frozen=True)
class _Scripted:
    replies: list[list[int]]

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> list[Completion]:
        return [Completion(ids, [0.0] * len(ids), finished=True) for ids in self.replies]


def _play(policy: Policy, make_env: MakeEnv, pairs: list[tuple[Task, str]]) -> list[Episode]:
    """One turn of each task, in which the model is made to give that reply."""
    chat = policy.chat
    closing = "</think>" * chat.opens_thinking
    engine = _Scripted([[*chat.plain(closing + reply), chat.end_of_turn] for _, reply in pairs])
    collector = Collector(engine, chat, make_env, 1, max_context=2**31, at_once=2**31)
    return collector.collect([task for task, _ in pairs], Sampling(1))
