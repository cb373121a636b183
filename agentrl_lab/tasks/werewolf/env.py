"""Werewolf behind the Env protocol. The policy has one side's seats, and players have the rest."""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from agentrl_lab.envs.protocol import Reply, Turn, unseen_event
from agentrl_lab.envs.speakers import SpeakerFailed
from agentrl_lab.exercise import exercise
from agentrl_lab.tasks.werewolf.game import Game
from agentrl_lab.tasks.werewolf.habits import count_habits
from agentrl_lab.tasks.werewolf.log import game_log
from agentrl_lab.tasks.werewolf.players import Briefing, Player
from agentrl_lab.tasks.werewolf.rules import SEATS, Move, side_of
from agentrl_lab.utils.event_loop import settled

# The players for a new game. The seats that it leaves out are the policy's.
Seating = Callable[[Game], dict[str, Player]]


@exercise("v0_5")
def team_reward(side: str, winner: str | None, failed_side: str | None) -> float | None:
    """What a finished game pays every seat of the trained side, dead or alive.

    A win pays 1 and a loss 0. A game can also end early, with no winner, because a seat made no
    usable move. If that seat was on the trained side, the game pays -0.1, so that giving up is
    worse than losing. If it was an opponent, the game says nothing about the policy.

    Args:
        side: the trained side, "werewolf" or "good_guy".
        winner: the side that won, or None if the game ended early.
        failed_side: the side whose seat ended it early, or None if it has a winner.

    Returns:
        The reward, or None if the game is to be dropped.
    """
    if failed_side is None:
        return float(winner == side)
    return -0.1 if failed_side == side else None


class WerewolfEnv:
    """One game. Each of the policy's seats has its own chat, and reads only its own view."""

    def __init__(
        self,
        seed: int,
        side: str,
        seating: Seating,
        *,
        free: bool = False,
        terse: bool = False,
        system_prompt: str = "",
    ) -> None:
        self.game, self.side = Game(seed), side
        self.players = seating(self.game)
        ours = [seat for seat in SEATS if seat not in self.players]
        self.briefings = {seat: Briefing(seat, free, terse, system_prompt) for seat in ours}

    async def reset(self) -> Turn:
        return await self._play_on({})

    async def step(self, replies: Mapping[str, Reply]) -> Turn:
        moves = {}
        for seat, reply in replies.items():
            move = self.briefings[seat].read(reply.text, self.game.questions[seat])
            if move is None:
                return self._finish(seat, f"It made no legal move: {reply.text!r:.200}")
            moves[seat] = move
        return await self._play_on(moves)

    async def _play_on(self, moves: dict[str, Move]) -> Turn:
        """Let the opponents move, until the policy is asked or the game is over."""
        game = self.game
        while game.questions:
            ours = {seat: q for seat, q in game.questions.items() if seat in self.briefings}
            if ours and not moves:
                ask = {s: self.briefings[s].messages(game.views[s], q) for s, q in ours.items()}
                legal = {s: self.briefings[s].choices(q) for s, q in ours.items()}
                return Turn(ask, choices={s: replies for s, replies in legal.items() if replies})
            theirs = [seat for seat in game.questions if seat not in ours]
            for seat, move in zip(
                theirs, await asyncio.gather(*map(self._move, theirs)), strict=True
            ):
                if isinstance(move, SpeakerFailed):
                    return self._finish(seat, str(move))
                moves[seat] = move
            game.play(moves)
            moves = {}
        return self._finish()

    async def _move(self, seat: str) -> Move | SpeakerFailed:
        view, question = self.game.views[seat], self.game.questions[seat]
        try:
            return await settled(self.players[seat].move(view, question))
        except SpeakerFailed as failure:
            return failure

    def _finish(self, failed_seat: str | None = None, cause: str = "") -> Turn:
        game, log = self.game, game_log(self.game)
        failed_side = side_of(game.roles[failed_seat]) if failed_seat else None
        if failed_seat:
            log.append(unseen_event(f"{failed_seat} ended the game. {cause}"))
        return self._pay(failed_side, log)

    def _pay(self, failed_side: str | None, log: list[dict[str, Any]]) -> Turn:
        game = self.game
        reward = team_reward(self.side, game.winner, failed_side)
        if reward is None:
            return Turn(log=log, dropped=True)
        scores = {"win_rate": game.winner == self.side, "unusable_move_rate": bool(failed_side)}
        return Turn(reward=reward, scores=scores | count_habits(game, self.side), log=log)
