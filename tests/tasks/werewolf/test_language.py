"""The terse text, and the scripts that the bundled model was pretrained on."""

import random

import pytest

from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.tasks.werewolf.game import Game
from agentrl_lab.tasks.werewolf.players import ScriptedPlayer
from agentrl_lab.tasks.werewolf.styles import amateur, conformist, silent, varied
from agentrl_lab.tasks.werewolf.terse import choices, news, reads_terse
from agentrl_lab.train.pretrain import games
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer


@pytest.mark.parametrize("style", [varied, conformist, silent, amateur])
def test_every_style_plays_legally_and_the_text_keeps_secrets(style):
    winners = set()
    for seed in range(40):
        game = Game(seed)
        players = {seat: ScriptedPlayer(style(seed), seat, seed) for seat in game.roles}
        while game.questions:
            moves = {s: players[s].move(game.views[s], q) for s, q in game.questions.items()}
            for seat, question in game.questions.items():
                assert moves[seat] in question.moves
                assert len(choices(question)) == len(question.moves)
            game.play(moves)
        winners.add(game.winner)
        for seat in (seat for seat, role in game.roles.items() if role == "villager"):
            read = news(seat, game.views[seat]).split()
            assert {"partner", "victim", "kill", "poison", "heal"}.isdisjoint(read)
    assert len(winners) == 2


def test_the_text_goes_with_the_model():
    assert reads_terse("tiny-werewolf") and not reads_terse("tiny")


def test_play_gives_the_tokens_that_pretraining_gave():
    rl = build_trainer(load_config("werewolf-village", {"eval.limit": 1}))
    chat, (episode,) = (
        rl.policy.chat,
        rl.rollouts.play(rl.policy, rl.rollouts.sources[""].tasks[:1], Sampling(16)),
    )
    for seat in episode.trajectories:
        expected = []
        for read, reply in zip(seat.observations, seat.replies, strict=True):
            expected += [*chat.plain(read + reply), chat.end_of_turn]
        assert seat.tokens == expected
    assert all(ids[-1] == chat.end_of_turn for ids, _ in games.documents(random.Random(0), chat))
