"""Pretraining chats for the agent lessons: rule-made amateurs, playing the real environments."""

import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs import EnvSettings, MakeEnv
from agentrl_lab.envs.protocol import Reply, Turn
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.lm.chat import Chat
from agentrl_lab.messages import Message
from agentrl_lab.rewards.rubric import ANSWERS, judge_prompt
from agentrl_lab.tasks import cipher, diary, facts, favours, functions, house
from agentrl_lab.train.pretrain.corpus import Document
from agentrl_lab.utils.event_loop import settled, wait_for_all

MOST_TURNS = 30
JUDGED_REPLIES = 4  # in each step


@dataclass(frozen=True)
class Subject:
    """Attributes:
    task: a module with `draw_task` and `amateur`.
    episodes: in each step.
    most_chats: taken from one episode, where the context is replaced as it goes.
    """

    task: ModuleType
    make_env: MakeEnv
    episodes: int
    most_chats: int = 1


@dataclass
class Demonstration:
    """An amateur's episode: a chat for each context that it had, and the environment's scores."""

    chats: list[list[Message]] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    scores: Counter[str] = field(default_factory=Counter)


def _envs(**settings: Any) -> MakeEnv:
    return EnvSettings(**settings).build_envs()


SUBJECTS = {
    "search": Subject(facts, _envs(env="search"), 3),
    "code": Subject(functions, _envs(env="code"), 4),
    "long-horizon": Subject(house, _envs(env="house"), 2, most_chats=7),
    "context": Subject(diary, _envs(env="diary", context={"notes_every": 3}), 3, most_chats=3),
    "rubric": Subject(favours, _envs(), 3),
    "cipher": Subject(cipher, _envs(), 6),
}


def demonstrate(subject: Subject, task: Task, rng: random.Random) -> Demonstration:
    env, shown = subject.make_env(task), Demonstration()
    turn: Turn = wait_for_all([settled(env.reset())])[0]
    shown.tools += turn.tools or []
    for _ in range(MOST_TURNS):
        shown.scores.update(turn.scores)
        if not turn.ask:
            return shown
        if turn.new_context or not shown.chats:
            shown.chats.append([])
        chat = shown.chats[-1]
        chat += turn.ask[SEAT]
        text = subject.task.amateur(task, chat, rng)
        chat.append({"role": "assistant", "content": text})
        turn = wait_for_all([settled(env.step({SEAT: Reply(text, n_tokens=0)}))])[0]
    shown.scores.update(turn.scores)
    return shown


def chats(rng: random.Random) -> Iterator[tuple[list[Message], list[dict[str, Any]]]]:
    """One step's chats, each with its tools."""
    for subject in SUBJECTS.values():
        for _ in range(subject.episodes):
            shown = demonstrate(subject, subject.task.draw_task(rng, held_out=False), rng)
            for chat in rng.sample(shown.chats, min(subject.most_chats, len(shown.chats))):
                yield chat, shown.tools
    for _ in range(JUDGED_REPLIES):
        task = favours.draw_task(rng, held_out=False)
        reply = favours.amateur(task, [], rng, forgets=[rng.choice([0.2, 0.6])] * 3)
        for question in [favours.OVERALL, *task.info["rubric"]]:
            verdict = ANSWERS[not favours.amateur_verdict(reply, question, rng)]
            asked = judge_prompt(task, reply, question)
            yield [*asked, {"role": "assistant", "content": verdict}], []


def documents(rng: random.Random, chat: Chat) -> list[Document]:
    return [chat.conversation(messages, tools) for messages, tools in chats(rng)]


def sample_text(rng: random.Random) -> Iterator[str]:
    """Enough of the corpus for the tokenizer to meet every word."""
    for _ in range(200):
        yield "system\nTools: search"
        yield from (f"{m['role']}\n{m['content']}" for chat, _ in chats(rng) for m in chat)
