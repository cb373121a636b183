"""The record of an episode: exactly the tokens that each seat read and wrote."""

import statistics
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, zip_longest
from typing import Any, Literal

from agentrl_lab.data.tasks import Task
from agentrl_lab.envs.protocol import HasResponse, unseen_event
from agentrl_lab.errors import UserError
from agentrl_lab.lm.chat import Chat
from agentrl_lab.lm.choices import Allowed, Constraint
from agentrl_lab.lm.sampling import Completion
from agentrl_lab.messages import Message
from agentrl_lab.rewards.protocol import Attempt
from agentrl_lab.rewards.scorer import Scored, Scorer
from agentrl_lab.rollout.masks import action_spans

Record = dict[str, Any]  # an episode as a run folder stores it
SPELLED_EPISODES = 6
# What the trainer, the driver and the run folder log under these names. No score may replace it.
LOGGED = frozenset(
    "step split episodes seconds lr loss grad_norm metric n_eval reward length turns truncated "
    "turn_limit context_limit dropped unplayed entropy surprise clipped sampler_gap masked kl "
    "kl_coef teacher_kl value_loss idle_groups sampled_tokens rounds groups staleness "
    "replaced_workers".split()
)


@dataclass
class Trajectory:
    """One seat's conversation. The first three lists line up, token for token.

    Attributes:
        tokens: the ids, never decoded and tokenised again.
        actions: true where the model wrote the token. Only these are trained.
        log_probs: the sampler's log-probability of each action, and 0 elsewhere.
        messages: the same conversation as text, for people to read.
        turns: for each reply, the number of the episode's turn that it was in, from 0.
        reply_places: for each reply, its place in `messages`.
        allowed: for each action, the tokens that sampling was limited to. Empty if it was free.
        version: in training, how many steps the policy that played had taken.
        tools: the schemas that the seat was shown.
        earlier: if the environment replaced this seat's context, the conversations before that.
    """

    tokens: list[int] = field(default_factory=list)
    actions: list[bool] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    messages: list[Message] = field(default_factory=list)
    turns: list[int] = field(default_factory=list)
    allowed: list[Allowed] = field(default_factory=list)
    version: int | None = None
    earlier: list["Trajectory"] = field(default_factory=list)
    reply_places: list[int] = field(default_factory=list)
    tools: Sequence[dict[str, Any]] = ()

    @property
    def pieces(self) -> list["Trajectory"]:
        """Every context that the seat has had, in order. Each is trained as it was sampled."""
        return [*self.earlier, self]

    @property
    def replies(self) -> list[str]:
        return [self.messages[place]["content"] for place in self.reply_places]

    @property
    def observations(self) -> list[str]:
        """For each reply, the text that was read since the reply before it."""
        spans = pairwise([-1, *self.reply_places])
        return ["\n".join(m["content"] for m in self.messages[a + 1 : b]) for a, b in spans]

    @property
    def n_actions(self) -> int:
        """How many tokens the model wrote. Prompts and tool results do not count."""
        return sum(self.actions)

    def read(self, tokens: Sequence[int], messages: Sequence[Message]) -> None:
        self.tokens += tokens
        self.actions += [False] * len(tokens)
        self.log_probs += [0.0] * len(tokens)
        self.messages += messages

    def write(
        self, reply: Completion, text: str, turn: int, choices: Constraint | None = None
    ) -> None:
        count = len(reply.tokens)
        self.tokens += reply.tokens
        self.actions += [True] * count
        self.log_probs += reply.log_probs
        self.reply_places.append(len(self.messages))
        self.messages.append({"role": "assistant", "content": text})
        self.turns.append(turn)
        self.allowed += [choices.allowed(reply.tokens[:i]) if choices else [] for i in range(count)]

    def spelled(self, chat: Chat) -> list[str]:
        """The tokens as text, control tokens too: what was read, then written, then read, …"""
        edges = [0, *(edge for span in action_spans(self.actions) for edge in span)]
        return [chat.text(self.tokens[a:b], show_control=True) for a, b in pairwise(edges)]


@dataclass
class Episode:
    """One play of one task.

    Attributes:
        seats: the trajectory of each seat that replied.
        rewards: for each turn, the reward that all seats share.
        scores: the figures that the environment logged, added up.
        truncated: whether any reply was cut short by the token limit.
        end: why it ended: the environment said so, or it met a limit on turns or on context,
            or the environment dropped it.
        log: the events that the environment logged.
        set_aside: it was played in a training step, but left out of the update.
        seat_rewards: for each seat that was paid by name, its own reward in each turn.
        match: in a league, the policy's `side`, its `opponent` and its `result`: 1, 0.5 or 0.
        env: the environment, for a reward function to look at.
    """

    task: Task
    seats: dict[str, Trajectory] = field(default_factory=dict)
    rewards: list[float] = field(default_factory=list)
    scores: dict[str, float] = field(default_factory=dict)
    truncated: bool = False
    end: Literal["done", "turn_limit", "context_limit", "dropped"] = "done"
    log: list[dict[str, Any]] = field(default_factory=list)
    set_aside: bool = False
    seat_rewards: dict[str, list[float]] = field(default_factory=dict)
    env: Any = field(default=None, repr=False, compare=False)
    match: dict[str, Any] = field(default_factory=dict)

    @property
    def reward(self) -> float:
        """The total. Where seats are paid by name, it is the mean of their totals."""
        if not self.seat_rewards:
            return sum(self.rewards)
        return statistics.fmean(sum(self.rewards_of(seat)) for seat in self.all_seats)

    @property
    def all_seats(self) -> list[str]:
        """Those that replied or were paid."""
        return list(self.seats | self.seat_rewards)

    @property
    def is_usable(self) -> bool:
        """Whether it says anything about the policy: it was played, and not dropped."""
        return bool(self.rewards) and self.end != "dropped"

    @property
    def trajectories(self) -> list[Trajectory]:
        """Seat after seat, and within a seat, context after context."""
        return [piece for seat in self.seats.values() for piece in seat.pieces]

    @property
    def n_actions(self) -> int:
        return sum(trajectory.n_actions for trajectory in self.trajectories)

    @property
    def reply_turns(self) -> list[int]:
        """The turn of every reply, seat after seat."""
        return [turn for trajectory in self.trajectories for turn in trajectory.turns]

    def turns_of(self, seat: str) -> list[int]:
        """The turn of each of one seat's replies."""
        pieces = self.seats[seat].pieces if seat in self.seats else []
        return [turn for piece in pieces for turn in piece.turns]

    def rewards_of(self, seat: str) -> list[float]:
        """What one seat earned in each turn."""
        own = self.seat_rewards.get(seat, [])
        return [a + b for a, b in zip_longest(self.rewards, own, fillvalue=0.0)]

    def attempt(self, chat: Chat | None, scorer: Scorer, step: int = 0, steps: int = 1) -> Attempt:
        """What every kind of reward is given."""
        if len(self.seats) != 1 and any(part.reads_text for part in scorer.parts):
            raise UserError("`reward` scores one conversation. With several seats, pay in the env.")
        seat = next(iter(self.seats.values()), Trajectory())
        start = [*seat.actions, True].index(True)
        attempt = Attempt(
            self.task,
            seat.messages,
            n_tokens=self.n_actions,
            truncated=self.truncated,
            finished=self.end == "done" and not self.scores.get("agent_errors"),
            scores=dict(self.scores),
            env=self.env,
            all_replies=[r for piece in seat.pieces for r in piece.replies] if seat.earlier else (),
            final_response=self.env.final_response if isinstance(self.env, HasResponse) else None,
            prompt_ids=seat.tokens[:start],
            completion_ids=seat.tokens[start:],
            step=step,
            steps=steps,
        )
        if chat is None:  # an endpoint's tokens are unknown, so characters stand in for them
            asked = "\n".join(message["content"] for message in attempt.returned_chat[:-1])
            read, written = ([*map(ord, text)] for text in (asked, attempt.response))
            attempt = replace(attempt, prompt_ids=read, completion_ids=written)
            return replace(attempt, decode=lambda ids: "".join(map(chr, ids)))
        attempt = replace(attempt, decode=lambda ids: chat.text(ids, show_control=True))
        if attempt.returned_chat is attempt.messages:
            return attempt
        prompt_ids = chat.prompt(attempt.returned_chat[:-1])
        written = [*chat.plain(attempt.response), chat.end_of_turn]
        return replace(attempt, prompt_ids=prompt_ids, completion_ids=written)

    def pay(self, scored: Scored) -> None:
        """A total goes on the last turn. An episode that could not be scored is dropped."""
        if scored.failure is not None:
            self.end = "dropped"
            self.log.append(unseen_event(scored.failure))
        for back in range(1, min(len(self.rewards), len(scored.rewards)) + 1):
            self.rewards[-back] += scored.rewards[-back]
        self.scores |= as_scores(scored.scores)


def as_scores(scores: Mapping[str, float]) -> dict[str, float]:
    """A user's scores, with `score/` before any name that a run logs by itself."""
    own = (
        name for name in scores if name.removesuffix("/of") in LOGGED or name.startswith("eval/")
    )
    renamed = {name: f"score/{name}" for name in own}
    return {renamed.get(name, str(name)): float(value) for name, value in scores.items()}


def as_records(episodes: Sequence[Episode], chat: Chat | None = None) -> list[Record]:
    """Episodes as a run folder stores them. With `chat`, the first few are spelled out too."""
    records = []
    for number, episode in enumerate(episodes):
        speller = chat if number < SPELLED_EPISODES else None
        seats = {name: _seat_record(seat, speller) for name, seat in episode.seats.items()}
        record = vars(episode) | {"task": task_record(episode.task), "seats": seats}
        del record["env"]
        if not episode.match:
            del record["match"]
        records.append(record | {"reward": episode.reward})
    return records


def task_record(task: Task) -> dict[str, Any]:
    optional = ("info", "data_source")
    fields = {key: value for key, value in vars(task).items() if key != "row"}
    return {key: value for key, value in fields.items() if value or key not in optional}


def _seat_record(seat: Trajectory, chat: Chat | None) -> dict[str, Any]:
    listed = [each if isinstance(each, list) else [] for each in seat.allowed]  # masks are large
    record = vars(seat) | {"allowed": listed if any(listed) else [], "tools": list(seat.tools)}
    record["earlier"] = [_seat_record(piece, chat) for piece in seat.earlier]
    return record | ({"spelled": seat.spelled(chat)} if chat else {})
