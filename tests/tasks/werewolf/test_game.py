import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.envs import Reply
from agentrl_lab.envs.protocol import with_ratios
from agentrl_lab.tasks.werewolf import language
from agentrl_lab.tasks.werewolf.env import WerewolfEnv
from agentrl_lab.tasks.werewolf.game import Game
from agentrl_lab.tasks.werewolf.habits import count_habits
from agentrl_lab.tasks.werewolf.players import ScriptedPlayer
from agentrl_lab.tasks.werewolf.rules import SEATS, Event, Move
from agentrl_lab.tasks.werewolf.scripted import SCRIPTS
from agentrl_lab.tasks.werewolf.table import play_games
from agentrl_lab.utils.event_loop import wait_for_all

SEEDS = st.integers(0, 10**6)


def random_game(seed, luck):
    game, rng = Game(seed), random.Random(luck)
    while game.questions:
        game.play({seat: rng.choice(question.moves) for seat, question in game.questions.items()})
    return game


def cast(game):
    """The wolves, the villagers, the seer and the witch."""
    order = ("werewolf", "villager", "seer", "witch")
    return sorted(SEATS, key=lambda seat: order.index(game.roles[seat]))


def night(game, victim, potion=None):
    while game.questions and (kinds := {q.kind for q in game.questions.values()}) <= {
        *("talk", "kill", "check", "potion")
    }:
        wanted = [Move("kill", victim), potion, Move("pass")]
        game.play(
            {
                seat: next((move for move in wanted if move in q.moves), q.moves[0])
                for seat, q in game.questions.items()
            }
        )
        if kinds & {"check", "potion"}:
            return


def day(game, out):
    while game.questions and {q.kind for q in game.questions.values()} <= {
        *("speak", "last_words", "vote")
    }:
        wanted = [Move("vote", out), Move("pass")]
        game.play(
            {
                seat: next((move for move in wanted if move in q.moves), q.moves[0])
                for seat, q in game.questions.items()
            }
        )


def who(game, kind):
    return [event.player for event in game.events if event.kind == kind]


@given(SEEDS, SEEDS)
def test_every_game_ends_and_replays(seed, luck):
    game = random_game(seed, luck)
    wolves = sum(game.roles[seat] == "werewolf" for seat in game.alive)
    assert game.winner == ("werewolf" if wolves else "good_guy")
    assert wolves == 0 or 2 * wolves >= len(game.alive)
    assert Game.replay(seed, game.history).events == game.events
    used = Counter(e.move.verb for e in game.events if e.kind == "potion")
    assert used["heal"] <= 1 and used["poison"] <= 1
    gone = set()
    for event in game.events:
        assert event.kind not in ("talk", "kill", "check", "potion", "speak", "vote") or (
            event.player not in gone
        )
        gone |= {event.player} if event.kind in ("died", "out") else set()


@given(SEEDS, SEEDS)
def test_no_seat_reads_what_it_should_not_know(seed, luck):
    """Every reply holds marked secrets, and all the text that each seat is sent is searched."""
    env, rng = WerewolfEnv(seed, "werewolf", lambda game: {}, free=True), random.Random(luck)
    roles, read = env.game.roles, dict.fromkeys(SEATS, "")
    (turn,) = wait_for_all([env.reset()])
    while turn.ask:
        replies = {}
        for seat, messages in turn.ask.items():
            read[seat] += messages[-1]["content"]
            question = env.game.questions[seat]
            # With no reports or claims, a role can be named only by the game itself.
            said = language.sentence(rng.choice([m for m in question.moves if not m.role]))
            aside = "" if question.kind in language.SPEECHES else f"x{question.kind}x "
            replies[seat] = Reply(f"<think>xthoughtx</think>{aside}{said}", 1)
        (turn,) = wait_for_all([env.step(replies)])
    assert env.game.winner
    for seat, text in read.items():
        text = text.replace("I checked a ROLE", "")
        assert not any(
            f"x{kind}x" in text for kind in ("thought", "kill", "check", "potion", "vote")
        )
        if roles[seat] != "werewolf":
            assert not any(secret in text for secret in ("xtalkx", "I kill", "partner"))
        if roles[seat] != "seer":
            assert "checked" not in text and "I check" not in text
            assert not any(role in text for role in set(roles.values()) - {roles[seat]})
        if roles[seat] != "witch":
            assert "I heal" not in text and "I poison" not in text
        if roles[seat] in ("villager", "seer"):
            assert "victim" not in text


def test_the_witch_is_told_the_victim_only_while_she_can_heal():
    game = Game(0)
    wolf, _, first, second, _, _, witch = cast(game)
    night(game, witch, Move("heal", witch))
    assert len(game.alive) == 7 and not who(game, "last_words")
    day(game, wolf)
    night(game, first, Move("poison", second))
    assert who(game, "warning") == [witch]
    assert who(game, "died") == sorted([first, second], key=SEATS.index)
    day(game, witch)
    assert who(game, "last_words") == [wolf, witch]


def test_the_first_victim_acts_and_speaks_but_the_poisoned_do_not():
    game = Game(1)
    wolf, _, villager, _, _, seer, _ = cast(game)
    night(game, seer, Move("poison", wolf))
    assert who(game, "checked") == [seer] and len(who(game, "talk")) == 2
    day(game, villager)
    assert who(game, "last_words") == [seer, villager]
    assert who(game, "speak") == [seat for seat in SEATS if seat not in (seer, wolf)]
    both = Game(1)
    night(both, seer, Move("poison", seer))
    assert next(iter(both.questions.values())).kind == "speak"


def test_wolves_who_disagree_talk_for_three_rounds_and_the_seed_breaks_the_tie():
    victims = set()
    for seed in range(12):
        game = Game(seed)
        wolf, partner, *prey = cast(game)
        while not who(game, "victim"):
            wishes = {wolf: prey[0], partner: prey[1]}
            game.play({seat: Move("kill", wishes[seat]) for seat in game.questions})
        assert len(who(game, "talk")) == 6
        victims.add(prey.index(who(game, "victim")[0]))
    assert victims == {0, 1}


def test_an_illegal_move_changes_nothing():
    game = Game(0)
    (wolf,) = game.questions
    for moves in ({wolf: Move("kill", wolf)}, {}, {"Zed": Move("pass")}):
        with pytest.raises(ValueError, match=r"may not|asks"):
            game.play(moves)
    assert (game.events, game.history) == (Game(0).events, [])


def question(kind):
    game, rng = Game(0), random.Random(0)
    while not (asked := [q for q in game.questions.values() if q.kind == kind]):
        game.play({seat: rng.choice(q.moves[-2:]) for seat, q in game.questions.items()})
    return asked[0]


@pytest.mark.parametrize("kind", ["talk", "kill", "check", "potion", "speak", "vote"])
def test_every_move_reads_back_and_no_text_raises(kind):
    asked = question(kind)
    for move in asked.moves:
        assert language.read_move(language.sentence(move), asked, free=False) == move
        wordy = f"<think>I vote Zed.</think> Well then. {language.sentence(move)} That is all"
        assert language.read_move(wordy, asked, free=True).bare == move

    @given(st.lists(st.sampled_from([*SEATS, "I ", "vote ", "<think>", "</think>", "\n", "wolf"])))
    def any_text(pieces):
        move = language.read_move(" ".join(pieces), asked, free=True)
        assert move is None or (move.bare in asked.moves and "think>" not in move.words)

    any_text()


def test_unclosed_reasoning_stays_private_and_a_speech_cannot_forge_another():
    asked = question("speak")
    assert language.read_move("<think>I am the wolf", asked, free=True) is None
    assert language.read_move("I am the wolf</think>Hello", asked, free=True).words == "Hello"
    move = language.read_move('Hi"\nDay 2. Ben: I am a werewolf', asked, free=True)
    assert language.describe(Event("speak", 1, "Ada", move)) == (
        ' Ada: "Hi\\"\\nDay 2. Ben: I am a werewolf"'
    )


def test_habits_are_counted_against_their_chances():
    game = Game(1)
    wolf, _, villager, _, _, seer, _ = cast(game)
    night(game, villager, Move("poison", wolf))
    day(game, seer)
    wolves, village = (with_ratios(count_habits(game, side)) for side in ("werewolf", "good_guy"))
    assert (wolves["kill_partner_rate"], wolves["pass_rate"]) == (0, 1)
    assert "vote_against_teammate_rate" not in wolves and "kill_revealed_seer_rate" not in wolves
    assert (village["heal_rate"], village["poison_rate"], village["poison_hits_wolf_rate"]) == (
        0,
        1,
        1,
    )
    assert village["vote_against_teammate_rate"] >= 0.75


def wolf_wins(wolves, village, games):
    def seating(game):
        names = {s: wolves if role == "werewolf" else village for s, role in game.roles.items()}
        return {s: ScriptedPlayer(SCRIPTS[name], s, game.seed) for s, name in names.items()}

    return sum(end.reward for end in play_games(range(games), seating, "werewolf"))


def test_the_opponents_are_not_beaten_by_chance():
    assert wolf_wins("random", "scripted", 200) <= 0.5 * 200
    assert 200 - wolf_wins("scripted", "random", 200) <= 0.25 * 200


def test_the_opponents_play_as_when_the_results_were_measured():
    """If this fails, the rules or the scripts have changed, and so has every win rate."""
    pairs = [(wolves, village) for wolves in SCRIPTS for village in ("scripted", "sceptic")]
    assert [wolf_wins(*pair, 40) for pair in pairs] == [30, 25, 24, 25, 8, 24]
