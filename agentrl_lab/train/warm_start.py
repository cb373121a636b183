"""SFT before RL, so that the model meets a reward often enough to learn from it.

Each demonstration is put in the very context that the environment will give.
"""

import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from agentrl_lab.base.settings import DataSettings
from agentrl_lab.base.splits import Split, load_splits
from agentrl_lab.data.identity import prompt_key
from agentrl_lab.data.order import rows_for_step
from agentrl_lab.data.rows import Conversation
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.lifecycle import call_env, closing_all, opening_turn
from agentrl_lab.envs.protocol import Reply
from agentrl_lab.errors import UserError
from agentrl_lab.lm.choices import ConstrainedChoices, Constraint
from agentrl_lab.lm.policy import Policy
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.messages import Message
from agentrl_lab.offline.trainer import Example
from agentrl_lab.rl.config import RLConfig
from agentrl_lab.rollout.rollouts import Rollouts
from agentrl_lab.utils.event_loop import wait_for_all
from agentrl_lab.utils.log import log
from agentrl_lab.utils.objects import name_of, readable
from agentrl_lab.utils.settings import listed

HELD_OUT = 16


@dataclass(frozen=True)
class RandomEngine:
    """Writes a legal reply: each token uniformly among those allowed, or else the whole at once."""

    rng: random.Random
    by_token: bool = True

    def generate(self, requests: Sequence[Request], sampling: Sampling) -> list[Completion]:
        return [self._reply(request.choices) for request in requests]

    def _reply(self, choices: Constraint | None) -> Completion:
        if not isinstance(choices, ConstrainedChoices):
            raise UserError("warm_start.data=random needs an environment that lists its choices.")
        tokens = [] if self.by_token else list(self.rng.choice(choices.replies))
        while allowed := choices.allowed(tokens):
            tokens.append(self.rng.choice(allowed))
        return Completion(tokens, [0.0] * len(tokens), finished=True)


def demonstrations(
    config: RLConfig, policy: Policy, rollouts: Rollouts, split: Split
) -> tuple[list[Example], list[Example]]:
    """Those to train on, and those to hold out."""
    given, needed = config.warm_start.data, config.warm_start.steps * config.warm_start.batch_size
    if name_of(given) in ("random", "random-replies", "labels"):
        play = _labelled if name_of(given) == "labels" else _played
        sides = (split.train, needed), (split.held_out, HELD_OUT)
        training, held_out = (play(config, policy, rollouts, *side) for side in sides)
        return training, held_out

    tasks = {_key(task): task for task in split.train}
    # With hidden state, a held-out task may share its prompt with training tasks.
    unseen = set(map(_key, split.held_out)) - (tasks.keys() if split.hidden_state else set())
    sources = [
        _read(config, each, unseen)
        for each in (listed(given) if isinstance(given, str) else [given])
    ]
    share = -(-needed // len(sources))  # equal, or a large source would drown a small one

    def in_context(chat: Conversation) -> Example:
        task = _opening(chat)
        if twin := tasks.get(_key(task)):
            task = replace(task, ground_truth=twin.ground_truth, info=twin.info)
        try:
            turn = opening_turn(rollouts.env_for, task)
        except UserError as error:
            raise UserError(
                f"{chat.source}: A demonstration has no ground truth or other columns, unless a "
                "task of data.train has the same prompt, and the environment seems to need them. "
                f"{error}"
            ) from error
        messages = [*next(iter(turn.ask.values())), *chat.messages[len(task.history) + 1 :]]
        ids, written = policy.chat.conversation(messages, turn.tools or ())
        return Example(chat, [ids], [written])

    chats = [chat for own, _ in sources for chat in rows_for_step(own, share, 1, config.seed)]
    return [*map(in_context, chats)], [in_context(chat) for _, own in sources for chat in own]


def _read(
    config: RLConfig, source: Any, unseen: set[str]
) -> tuple[list[Conversation], list[Conversation]]:
    def usable(chats: list[Conversation]) -> list[Conversation]:
        chats = [replace(c, messages=config.spec.demonstration(c.messages)) for c in chats]
        replies = [sum(m["role"] == "assistant" for m in chat.messages) for chat in chats]
        return [c for c, n in zip(chats, replies, strict=True) if 0 < n <= config.rollout.max_turns]

    sides, name = (
        load_splits(DataSettings(train=source), "sft", HELD_OUT),
        readable(name_of(source)),
    )
    training, held_out = map(usable, sides)
    fair = [chat for chat in training if unseen.isdisjoint(_keys_asked(chat))]
    if len(fair) < len(sides[0]):
        log.info(
            f"{name}: left out {len(sides[0]) - len(training)} demonstrations that have over "
            "rollout.max_turns replies or whose last calculation is not the answer, and "
            f"{len(training) - len(fair)} of held-out tasks."
        )
    if not (fair and held_out):
        raise UserError(f"{name} has too few usable demonstrations.")
    return fair, held_out


def _labelled(
    config: RLConfig, policy: Policy, rollouts: Rollouts, tasks: list[Task], count: int
) -> list[Example]:
    """Each is an episode in which the environment's expert replied."""
    if not (expert := config.spec.expert):
        raise UserError("warm_start.data=labels needs env=single_turn or env=search.")
    examples = []
    for task in rows_for_step(tasks, len(tasks), 1, config.seed):
        if chat := _with_expert(expert, rollouts, task):
            ids, written = policy.chat.conversation(chat.messages, chat.tools)
            examples.append(Example(chat, [ids], [written]))
        if len(examples) == count:
            break
    if not examples:
        raise UserError(f"No row has a label to imitate, for example {tasks[0].source}.")
    return examples


def _with_expert(
    expert: Callable[[Task, list[Message]], str], rollouts: Rollouts, task: Task
) -> Conversation | None:
    with closing_all() as envs:
        env, messages = envs.make(rollouts.env_for, task), list[Message]()
        (turn,) = wait_for_all([call_env(env, task, env.reset)])
        tools = list(turn.tools or ())
        while turn.ask:
            ((seat, news),) = turn.ask.items()
            messages += news
            if not (reply := expert(task, messages)):
                return None
            messages.append({"role": "assistant", "content": reply})
            (turn,) = wait_for_all([call_env(env, task, env.step, {seat: Reply(reply, 0)})])
    return Conversation(messages, task.source, tools)


def _played(
    config: RLConfig, policy: Policy, rollouts: Rollouts, tasks: list[Task], count: int
) -> list[Example]:
    """Each is one seat of a game that was played at random."""
    log.info("Playing at random...")
    engine = RandomEngine(random.Random(config.seed), by_token=config.warm_start.data == "random")
    collector = replace(rollouts.collector(policy, engine), constrain=True)
    examples, batch = list[Example](), 0
    while tasks and len(examples) < count:
        some = rows_for_step(tasks, HELD_OUT, batch := batch + 1, config.seed)
        episodes = collector.collect(some, Sampling(rollouts.max_new_tokens))
        if not any(episode.seats for episode in episodes):
            raise UserError(f"The model got no turn, for example on {some[0].source}.")
        examples += [
            Example(e.task, [s.tokens], [s.actions]) for e in episodes for s in e.trajectories
        ]
    return examples[:count]


def _opening(chat: Conversation) -> Task:
    """A chat up to its first question, as a task."""
    first = next(i for i, message in enumerate(chat.messages) if message["role"] == "user")
    return Task(chat.messages[first]["content"], "", chat.source, tuple(chat.messages[:first]))


def _key(task: Task) -> str:
    """The environment supplies the system message, so a demonstration's own does not count."""
    return prompt_key(task, system=False)


def _keys_asked(chat: Conversation) -> set[str]:
    """Each of a chat's questions as a task, both by itself and with all that came before it."""
    asked = [
        (m["content"], chat.messages[:n])
        for n, m in enumerate(chat.messages)
        if m["role"] == "user"
    ]
    return {
        _key(Task(query, "", history=tuple(before)))
        for query, earlier in asked
        for before in ([], earlier)
    }
