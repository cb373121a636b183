"""Play episodes with a model behind an OpenAI-style endpoint. Its tokens stay unknown."""

from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agentrl_lab.api.chat import openai_chat, openai_options, reply_text
from agentrl_lab.envs.protocol import Turn, dropped_turn
from agentrl_lab.lm.endpoint import Endpoint, EndpointFailed
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.messages import ReplyFormat
from agentrl_lab.rollout.collector import Collector, EpisodeState
from agentrl_lab.utils.event_loop import settled, wait_for_all


@dataclass(frozen=True)
class Question(Request):
    """`body` holds the arguments of a chat completion."""

    body: dict[str, Any] = field(default_factory=dict)


@dataclass
class Answer(Completion):
    """It has a 0 for each token that the endpoint counted."""

    text: str = ""
    failure: str = ""


@dataclass(frozen=True, kw_only=True)
class RemoteCollector(Collector):
    """An episode whose request fails is dropped."""

    endpoint: Endpoint

    def advance(
        self, state: EpisodeState, completions: Sequence[Completion]
    ) -> Awaitable[EpisodeState]:
        if failures := [c.failure for c in completions if isinstance(c, Answer) and c.failure]:
            return self._move(state, settled(dropped_turn(failures[0])), is_reply=False)
        return super().advance(state, completions)

    def _ask(self, state: EpisodeState, turn: Turn) -> None:
        for name, messages in turn.ask.items():
            seat = state.episode.seats[name] = state.context_for(name, turn)
            seat.read([], messages)
            body = openai_options(seat.tools, turn.formats.get(name, ReplyFormat()))
            body["messages"] = openai_chat(seat.messages, may_call=bool(seat.tools))
            state.waiting[name] = Question([], body=body)

    def _generate(
        self, states: Sequence[EpisodeState], requests: list[Request], sampling: Sampling
    ) -> list[Completion]:
        async def answer(question: Request) -> Completion:
            assert isinstance(question, Question)
            try:
                message, is_whole, n_tokens = await self.endpoint.complete(**question.body)
                text = reply_text(message)
            except (EndpointFailed, ValueError) as error:
                return Answer(failure=str(error))
            count = max(1, min(n_tokens, 2**20))
            return Answer([0] * count, [0.0] * count, is_whole, text)

        return wait_for_all(map(answer, requests))

    def _text(self, state: EpisodeState, seat: str, completion: Completion) -> str:
        assert isinstance(completion, Answer)
        return completion.text
