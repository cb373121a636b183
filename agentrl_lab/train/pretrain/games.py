"""Pretraining documents for werewolf: games between amateurs, each as one seat read it."""

import random

from agentrl_lab.lm.chat import Chat
from agentrl_lab.tasks.werewolf.game import Game
from agentrl_lab.tasks.werewolf.players import Briefing, ScriptedPlayer
from agentrl_lab.tasks.werewolf.seeds import PRETRAINING_SEEDS
from agentrl_lab.tasks.werewolf.styles import amateur
from agentrl_lab.tasks.werewolf.terse import phrase
from agentrl_lab.train.pretrain.corpus import Document

GAMES_PER_STEP = 11


def documents(rng: random.Random, chat: Chat) -> list[Document]:
    """One wolf and two other seats of each game. Every token is learned, not only the replies.

    To predict what another player does, the model must attend to who said what. RL needs that
    skill, and a win is too weak a signal to build it.
    """
    drawn = []
    for _ in range(GAMES_PER_STEP):
        game = Game(rng.choice(PRETRAINING_SEEDS))
        wolves = [seat for seat, role in game.roles.items() if role == "werewolf"]
        village = [seat for seat in game.roles if seat not in wolves]
        drawn += play_and_read(game, [rng.choice(wolves), *rng.sample(village, 2)], chat)
    return [(ids, [False] + [True] * (len(ids) - 1)) for ids in drawn if ids]


def play_and_read(game: Game, seats: list[str], chat: Chat) -> list[list[int]]:
    """Play the game out, and return the ids that each of these seats read and wrote."""
    players = {seat: ScriptedPlayer(amateur(game.seed), seat, game.seed) for seat in game.roles}
    briefings = {seat: Briefing(seat, free=False, terse=True) for seat in seats}
    ids = {s: list[int]() for s in seats}
    while game.questions:
        moves = {s: players[s].move(game.views[s], asked) for s, asked in game.questions.items()}
        for seat in seats:
            if seat not in moves:
                continue
            question = game.questions[seat]
            (news,) = briefings[seat].messages(game.views[seat], question)
            reply = phrase(question.kind, moves[seat])
            ids[seat] += [*chat.plain(news["content"] + reply), chat.end_of_turn]
        game.play(moves)
    return list(ids.values())
