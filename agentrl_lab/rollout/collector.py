"""Play many episodes side by side, so that every seat waiting to speak shares one batch."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.lifecycle import OpenEnvs, call_env, closing_all
from agentrl_lab.envs.protocol import Env, MakeEnv, PaysAtLimit, Reply, Turn
from agentrl_lab.errors import UserError
from agentrl_lab.exercise import exercise
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.choices import ConstrainedChoices
from agentrl_lab.lm.fast.cache import KVCache
from agentrl_lab.lm.sampling import Completion, Request, Sampling
from agentrl_lab.messages import ReplyFormat
from agentrl_lab.rollout.engines.protocol import Engine
from agentrl_lab.rollout.matches import Frozen, Match
from agentrl_lab.rollout.trajectory import Episode, Trajectory, as_scores
from agentrl_lab.utils.event_loop import wait_for_all
from agentrl_lab.utils.progress import progress


@dataclass
class EpisodeState:
    """An episode in progress.

    Attributes:
        reply_limit: the most tokens in a reply.
        waiting: the seats that owe it a reply, each with its request. Empty once it is over.
        caches: each seat's KV cache.
        frozen: in a match, the seats that other models play.
        earned: what each seat has been paid by name, whoever plays it.
    """

    env: Env
    episode: Episode
    reply_limit: int
    waiting: dict[str, Request] = field(default_factory=dict)
    caches: dict[str, KVCache] = field(default_factory=dict)
    match: Match | None = None
    frozen: dict[str, Frozen] = field(default_factory=dict)
    earned: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def context_for(self, name: str, turn: Turn) -> Trajectory:
        """The conversation that this turn adds to. A new one is shown the same tools again."""
        seat = self.episode.seats.get(name)
        if seat and name not in turn.new_context:
            return seat
        self.caches.pop(name, None)
        tools = () if turn.tools is None else turn.tools or (seat.tools if seat else ())
        earlier = [*seat.earlier, replace(seat, earlier=[])] if seat else []
        return Trajectory(earlier=earlier, tools=tools)


@exercise("v0_5")
def play_together(
    games: list[EpisodeState],
    generate: Callable[[list[Request]], list[Completion]],
    advance: Callable[[list[tuple[EpisodeState, list[Completion]]]], None],
) -> None:
    """Play every game to its end, in rounds, with one call to `generate` and `advance` a round.

    `game.waiting` is a dict from each seat that must reply now to its request. A game with nobody
    waiting is over, and may be so from the start. Neither function is ever given an empty list.

    Args:
        games: leave the list itself unchanged.
        generate: takes a list of all the round's requests, game after game and within a game in
            the order of `waiting`. It returns a completion for each, in the same order.
        advance: takes a list with a pair for each game that is not over, in order: the game, and
            a list of the completions for its seats. It plays them and renews each `waiting`.
    """
    while playing := [game for game in games if game.waiting]:
        requests = [request for game in playing for request in game.waiting.values()]
        completions = iter(generate(requests))
        advance([(game, [next(completions) for _ in game.waiting]) for game in playing])


@dataclass(frozen=True)
class Collector:
    """Joins an engine, which knows only tokens, to environments, which know only text.

    Attributes:
        engine: None for a caller that samples by itself, between `start` and `advance`.
        max_turns: an episode ends after this many rounds of replies.
        max_context: it also ends when a seat's next reply might not fit in this many tokens.
        at_once: how many episodes are in progress, and so hold a KV cache, at one time.
        constrain: whether a seat that is given choices or a format is held to them.
        find_opponent: gives the frozen model that a match names.
    """

    engine: Engine | None
    chat: Chat
    make_env: MakeEnv
    max_turns: int
    max_context: int
    at_once: int = 64
    constrain: bool = True
    find_opponent: Callable[[str], Frozen] | None = None

    def collect(
        self, tasks: Sequence[Task], sampling: Sampling, matches: Sequence[Match] = ()
    ) -> list[Episode]:
        """One episode for each task, in order. Repeat a task to get a group.

        With a match for each task, the policy plays only the side that the match gives it.
        """

        def generate(requests: list[Request]) -> list[Completion]:
            return self._generate(states, requests, sampling)

        def advance(moves: list[tuple[EpisodeState, list[Completion]]]) -> None:
            wait_for_all(self.advance(state, completions) for state, completions in moves)
            bar.update(len(episodes) + sum(not state.waiting for state in states) - bar.n)

        episodes: list[Episode] = []
        planned = list(zip_longest(tasks, matches))
        with progress("episode", len(tasks), if_slow=True) as bar:
            while wave := planned[len(episodes) : len(episodes) + self.at_once]:
                with closing_all() as envs:
                    states = wait_for_all(self.start(task, sampling, envs, m) for task, m in wave)
                    play_together(states, generate, advance)
                    wait_for_all(map(self.finish, states))
                episodes += [state.episode for state in states]
        return episodes

    def start(
        self, task: Task, sampling: Sampling, envs: OpenEnvs, match: Match | None = None
    ) -> Awaitable[EpisodeState]:
        """Begin an episode. Its environment joins `envs`, which the caller must close."""
        env = envs.make(self.make_env, task)
        state = EpisodeState(env, Episode(task, env=env), sampling.max_new_tokens, match=match)
        if match:
            assert self.find_opponent
            state.frozen = match.seat(env, self.find_opponent)
        return self._move(state, call_env(env, task, env.reset), is_reply=False)

    def advance(
        self, state: EpisodeState, completions: Sequence[Completion]
    ) -> Awaitable[EpisodeState]:
        """Play one turn, with a completion for each waiting seat."""
        pairs = zip(state.waiting, completions, strict=True)
        replies = {seat: self._reply(state, seat, completion) for seat, completion in pairs}
        pending = call_env(state.env, state.episode.task, state.env.step, replies)
        return self._move(state, pending, is_reply=True)

    def finish(self, state: EpisodeState) -> Awaitable[None]:
        """Tell the environment if a limit ended its episode, so that it can still pay."""
        env, episode = state.env, state.episode
        pending = None
        if episode.end in ("turn_limit", "context_limit") and isinstance(env, PaysAtLimit):
            pending = call_env(env, episode.task, env.on_limit, episode.end, optional=True)

        async def record() -> None:
            if pending:
                _record(state, await pending)
            if state.match:
                state.match.settle(episode, state.earned)

        return record()

    async def _move(
        self, state: EpisodeState, pending: Awaitable[Turn], *, is_reply: bool
    ) -> EpisodeState:
        episode, turn = state.episode, await pending
        state.waiting = {}
        if is_reply:
            episode.rewards.append(0.0)
        _record(state, turn)
        if turn.ask and not turn.dropped:
            if len(episode.rewards) >= self.max_turns:
                episode.end = "turn_limit"
            else:
                self._ask(state, turn)
        return state

    def _generate(
        self, states: Sequence[EpisodeState], requests: list[Request], sampling: Sampling
    ) -> list[Completion]:
        """One batch for the policy, and one for each frozen model."""
        assert self.engine
        others = {
            id(request): state.frozen[seat].engine
            for state in states
            for seat, request in state.waiting.items()
            if seat in state.frozen
        }
        engines = [others.get(id(request), self.engine) for request in requests]
        completions: dict[int, Completion] = {}
        for engine in {id(engine): engine for engine in engines}.values():
            rows = [row for row, own in enumerate(engines) if own is engine]
            replies = engine.generate([requests[row] for row in rows], sampling)
            completions.update(zip(rows, replies, strict=True))
        return [completions[row] for row in range(len(requests))]

    def _ask(self, state: EpisodeState, turn: Turn) -> None:
        """Give the asked seats their new messages, unless a reply might not fit."""
        episode, seats, unread = state.episode, {}, {}
        for name, messages in turn.ask.items():
            seat = seats[name] = state.context_for(name, turn)
            chat = self._chat(state, name)
            if seat.turns:
                unread[name] = chat.follow_up(messages, seat.tokens[-1], seat.replies[-1])
            else:
                unread[name] = chat.prompt(messages, seat.tools)
        room = self.max_context - state.reply_limit
        if any(len(seat.tokens) + len(unread[name]) > room for name, seat in seats.items()):
            episode.end = "context_limit"
            return
        episode.seats |= seats
        for name, seat in seats.items():
            seat.read(unread[name], turn.ask[name])
            cache = state.caches.setdefault(name, KVCache()) if self.max_turns > 1 else None
            chat, wanted = self._chat(state, name), turn.formats.get(name, ReplyFormat())
            choices = self._choices(chat, turn.choices.get(name), state.reply_limit)
            grammar = chat.grammar(wanted) if self.constrain else None
            stops = chat.stops(wanted.stops)
            state.waiting[name] = Request(seat.tokens, choices or grammar, cache, stops)

    def _chat(self, state: EpisodeState, seat: str) -> Chat:
        return state.frozen[seat].chat if seat in state.frozen else self.chat

    def _choices(
        self, chat: Chat, legal: Sequence[str] | None, reply_limit: int
    ) -> ConstrainedChoices | None:
        if not (legal and self.constrain):
            return None
        choices = chat.choices(tuple(legal))
        if (longest := max(map(len, choices.replies))) > reply_limit:
            raise UserError(f"A legal reply has {longest} tokens. Raise rollout.max_new_tokens.")
        return choices

    def _reply(self, state: EpisodeState, seat: str, completion: Completion) -> Reply:
        episode, text = state.episode, self._text(state, seat, completion)
        episode.seats[seat].write(
            completion, text, len(episode.rewards), state.waiting[seat].choices
        )
        episode.truncated |= not completion.finished and seat not in state.frozen
        return Reply(text, len(completion.tokens), truncated=not completion.finished)

    def _text(self, state: EpisodeState, seat: str, completion: Completion) -> str:
        tools = state.episode.seats[seat].tools
        may_call = bool(tools) or self.max_turns > 1
        return self._chat(state, seat).reply(completion.tokens, may_call=may_call, tools=tools)


def _record(state: EpisodeState, turn: Turn) -> None:
    """Add a turn's rewards to the episode's latest turn. Before any reply there is none to pay."""
    episode = state.episode
    episode.log += turn.log
    for seat, reward in turn.seat_rewards.items():
        state.earned[seat] += float(reward)
    for name, value in as_scores(turn.scores).items():
        episode.scores[name] = episode.scores.get(name, 0.0) + value
    if turn.dropped:
        episode.end = "dropped"
    if episode.rewards:
        episode.rewards[-1] += float(turn.reward)
        for seat, reward in turn.seat_rewards.items():
            own = episode.seat_rewards.setdefault(seat, [])
            own += [0.0] * (len(episode.rewards) - len(own))
            own[-1] += float(reward)
