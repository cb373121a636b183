"""An agent that searches documents before it answers, as in Search-R1 (Jin et al., 2025).

Search-R1 has a dense retriever and tags of its own. Here it is BM25, as an ordinary tool call.
"""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from pydantic import Field, model_validator

from agentrl_lab.data.accepted import accepted_answers
from agentrl_lab.data.documents import Section, read_documents
from agentrl_lab.data.tasks import Task
from agentrl_lab.data.values import unpack
from agentrl_lab.envs.protocol import MakeEnv, Reply, Turn
from agentrl_lab.envs.registry import EnvSettings, register_env
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.envs.tool_use import ToolEnv
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.messages import Message, after_thinking
from agentrl_lab.tools.calls import ToolCall
from agentrl_lab.tools.search import Index, words
from agentrl_lab.tools.toolbox import Toolbox
from agentrl_lab.utils.settings import Settings, expand_home

CORPORA: dict[str, Callable[[], list[Section]]] = {}  # by the name that `search.documents` gives


class SearchSettings(Settings):
    documents: str = ""
    """A text file, or a folder of `.txt`, `.md` and `.rst` files, for all tasks to search. Or the
    paragraphs of `xquad-en` or `xquad-zh`. By default each task searches its `documents` column."""
    results: int = Field(default=3, ge=1)
    """Passages that one search returns."""
    passage_words: int = Field(default=100, ge=1)
    """A longer paragraph is cut into passages of this many words."""
    overlap: int = Field(default=20, ge=0)
    """Words that such a passage shares with the next."""

    @model_validator(mode="after")
    def _passages_move_on(self) -> Self:
        if self.overlap >= self.passage_words:
            raise ValueError("overlap must be less than passage_words")
        return self


@exercise("v0_5")
def was_retrieved(answer: str, results: list[str]) -> bool:
    """Whether a search showed the answer. If so, a wrong reply is a failure of reading.

    The answer's words must stand next to each other, in order, in one result. `words(text)` gives
    a text's words without case or punctuation. A part of a word does not count, so "cat" is not in
    "location". An answer with no words is never retrieved.

    Args:
        results: the text of each search so far. Leave the list unchanged.
    """
    wanted = " ".join(words(answer))
    return bool(wanted) and any(f" {wanted} " in f" {' '.join(words(r))} " for r in results)


class SearchEnv(ToolEnv):
    """Logs `retrieved_rate`, and `lenient_accuracy` if the final reply holds the answer anywhere.

    Neither is paid, since copying every result would earn the second.
    """

    def reset(self) -> Turn:
        self.has_seen = False
        turn = super().reset()
        return replace(turn, scores={**turn.scores, "retrieved_rate": 0.0, "lenient_accuracy": 0.0})

    async def step(self, replies: Mapping[str, Reply]) -> Turn:
        turn = await super().step(replies)
        results = [message["content"] for message in turn.ask.get(SEAT, [])]
        answers = accepted_answers(self.task.ground_truth)
        final = [] if turn.ask else [after_thinking(replies[SEAT].text)]
        is_new = not self.has_seen and any(was_retrieved(answer, results) for answer in answers)
        is_said = any(was_retrieved(answer, final) for answer in answers)
        self.has_seen |= is_new
        scores = {"retrieved_rate": is_new, "lenient_accuracy": is_said}
        return replace(turn, scores={**turn.scores, **scores})


def search_then_answer(task: Task, messages: list[Message]) -> str:
    """It searches for the question. An answer that this did not show would teach guessing."""
    results = [message["content"] for message in messages if message["role"] == "tool"]
    if not results:
        return str(ToolCall("search", {"query": task.query}))
    answers = accepted_answers(task.ground_truth)
    return next((answer for answer in answers if was_retrieved(answer, results)), "")


def search_envs(config: EnvSettings) -> MakeEnv:
    settings: SearchSettings = config.own_settings
    shared = _shared_documents(settings.documents) if settings.documents else []

    @functools.lru_cache(maxsize=64)  # a group's episodes search the same documents
    def toolbox(sections: tuple[Section, ...], source: str) -> Toolbox:
        sizes = settings.passage_words, settings.overlap
        passages = [passage for section in sections for passage in section.passages(*sizes)]
        if not any(map(words, passages)):
            raise UserError(f"The documents of {source} hold no words to search.")
        return Toolbox([Index(passages).as_tool(settings.results)], config.tools)

    for_all = toolbox(tuple(shared), settings.documents) if shared else None

    def make_env(task: Task) -> SearchEnv:
        tools = for_all or toolbox(_own_documents(task), task.source)
        return SearchEnv(task, tools, config.system_prompt, config.prompt_fields)

    return make_env


def _shared_documents(name: str) -> list[Section]:
    return CORPORA[name]() if name in CORPORA else read_documents(expand_home(name))


def _own_documents(task: Task) -> tuple[Section, ...]:
    def section(document: Any) -> Section:
        match document:
            case str(text):
                return Section(text)
            case {"text": str(text)} | {"content": str(text)} | {"contents": str(text)}:
                return Section(text, " ".join(str(document.get("title") or "").split()))
        raise UserError(
            f"{task.source} needs a `documents` column with a list of texts. Or give "
            "search.documents a folder for all tasks."
        )

    given = task.info.get("documents")
    listed = unpack(given) if str(given)[:2] in ("['", '["', "[{") else given
    return tuple(map(section, listed if isinstance(listed, list | tuple) else [listed]))


register_env(
    "search",
    search_envs,
    settings=SearchSettings,
    files=("documents",),
    expert=search_then_answer,
    pays=False,
    metric="accuracy",
    reads=("system_prompt", "prompt_fields", "tools"),
    scores=("accuracy", "tool_calls", "tool_errors"),
    hidden_state=lambda config: not config.own_settings.documents,
)
