"""Graded tests for the werewolf exercises. Each takes your function as its argument."""

import itertools
import random

import torch

from agentrl_lab.course.expect import call, expect, require
from agentrl_lab.course.grading import Mistake, Wrong
from agentrl_lab.tasks.werewolf.rules import MAX_ROUNDS, ROLES, SEATS, Event, Move

DEAL = dict(zip(SEATS, ROLES, strict=True))
WOLF, PARTNER, VILLAGER, NEIGHBOUR, _, SEER, WITCH = SEATS
WOLVES = [WOLF, PARTNER]
ANNOUNCED = ["night", "day", "nobody_died", "end"]  # these have no player
PUBLIC = ["died", "speak", "last_words", "vote", "out"]


def sees(may_see, event, seat, roles):
    copy = dict(roles)
    try:
        got = may_see(event, seat, copy)
    except KeyError as error:
        if error.args != ("",):
            raise
        mistake = "You looked up the role of event.player, but some events have no player."
        raise Mistake(f"{mistake} For a `{event.kind}` event, you raised {error!r}.") from error
    if copy != roles:
        raise Mistake("You changed roles in place. The game still needs it.")
    message = f"For a `{event.kind}` event, you returned {got!r:.60}. Return True or False."
    require(isinstance(got, bool), message)
    return got


def expect_audience(may_see, kind, player, audience, leak=None, hidden=None, roles=DEAL):
    """Just these seats see the event. `leak` and `hidden` name the mistake if more or fewer do."""
    move = Move("pass") if kind in [*ANNOUNCED, "role", "thought"] else Move("kill", NEIGHBOUR)
    event = Event(kind, 1, player, move, roles[player] if kind == "role" else "")
    for seat in roles:
        got = sees(may_see, event, seat, roles)
        if got != (seat in audience):
            whose = f" of {player} ({roles[player]})" if player else ""
            verb = "must not see" if got else "must see"
            seen = f"{seat} ({roles[seat]}) {verb} a `{kind}` event{whose}."
            mistake = leak if got else hidden
            raise Mistake(f"{mistake} {seen}") if mistake else Wrong(seen)


def test_everyone_sees_the_day(may_see):
    hidden = "You hid a public event. Check your list of kinds against the docstring's."
    for kind in ANNOUNCED:
        expect_audience(may_see, kind, "", SEATS, hidden=hidden)
    for kind, player in itertools.product(PUBLIC, [VILLAGER, WOLF]):
        expect_audience(may_see, kind, player, SEATS, hidden=hidden)


def test_only_wolves_hear_the_night(may_see):
    leak = "You leaked the wolves' night talk or ballots, which gives them away."
    hidden = "You hid the wolves' night from a wolf. Both see all of it."
    for kind in ("talk", "kill"):
        expect_audience(may_see, kind, WOLF, WOLVES, leak, hidden)
    leak = "You leaked the wolves' choice of victim. Not even the victim is told."
    for victim in (VILLAGER, WITCH):
        expect_audience(may_see, "victim", victim, WOLVES, leak, hidden)


def test_who_knows_a_role(may_see):
    hidden = "You hid a player's own role from them."
    leak = "You leaked a role. Only wolves know each other, and they know nobody else."
    for player in (VILLAGER, SEER, WITCH):
        expect_audience(may_see, "role", player, [player], leak, hidden)
    hidden = "You hid a wolf's role from a wolf. They know each other."
    for player in WOLVES:
        expect_audience(may_see, "role", player, WOLVES, leak, hidden)


def test_thoughts_are_private(may_see):
    leak = "You leaked a thought. Nobody else sees it, not even a fellow wolf."
    hidden = "You hid a player's own thought from them."
    for player in SEATS:
        expect_audience(may_see, "thought", player, [player], leak, hidden)


def test_the_seer_and_the_witch_act_in_secret(may_see):
    leak = "You leaked what the seer or the witch did or learned. Only event.player sees it."
    hidden = "You hid a player's own night from them."
    for kind, player in [("check", SEER), ("checked", SEER), ("potion", WITCH), ("warning", WITCH)]:
        expect_audience(may_see, kind, player, [player], leak, hidden)


def test_a_new_kind_leaks_nothing(may_see):
    leak = "You showed a kind that is not listed. Name the public kinds, and hide all the rest."
    kinds = ["whisper", "guard", "votes", "die", "check_in", "last"]
    for kind, player in itertools.product(kinds, [WOLF, SEER, ""]):
        expect_audience(may_see, kind, player, [], leak)


def test_random_deals(may_see):
    rng = random.Random(0)
    for _ in range(8):
        roles = dict(zip(SEATS, rng.sample(ROLES, len(ROLES)), strict=True))
        wolves = [seat for seat in SEATS if roles[seat] == "werewolf"]
        for player, role in roles.items():
            audiences = dict.fromkeys(PUBLIC, SEATS) | {"victim": wolves, "thought": [player]}
            audiences["role"] = wolves if player in wolves else [player]
            audiences |= {
                "werewolf": {"talk": wolves, "kill": wolves},
                "seer": {"check": [player], "checked": [player]},
                "witch": {"potion": [player], "warning": [player]},
            }.get(role, {})
            for kind, audience in audiences.items():
                expect_audience(may_see, kind, player, audience, roles=roles)


SIDES = [("werewolf", "good_guy"), ("good_guy", "werewolf")]


def expect_pay(team_reward, side, winner, failed_side, want, mistakes):
    case = f"side {side!r}, winner {winner!r} and failed_side {failed_side!r}"
    got = team_reward(side, winner, failed_side)
    if got is None:
        advice = "That drops the game, which is only for an opponent's failure."
        raise Mistake(f"For {case}, you returned None. {advice}")
    expect(got, want, case, mistakes)


def test_a_win_pays_one(team_reward):
    mistakes = {"You paid nothing for a win. Compare the winner with `side`, which varies.": 0}
    for side, _ in SIDES:
        expect_pay(team_reward, side, side, None, 1, mistakes)


def test_a_loss_pays_nothing(team_reward):
    mistakes = {
        "You paid for the other side's win. Compare the winner with `side`, which varies.": 1,
        "You charged for a loss. It pays 0, so that giving up is worse.": -1,
        "You treated a loss as giving up. It pays 0.": -0.1,
    }
    for side, opponent in SIDES:
        expect_pay(team_reward, side, opponent, None, 0, mistakes)


def test_giving_up_is_worse_than_losing(team_reward):
    mistakes = {
        "You treated the trained side's failure as a loss. It must cost more than losing.": 0,
        "You paid the trained side for failing. The sign is wrong.": 0.1,
    }
    for side, _ in SIDES:
        expect_pay(team_reward, side, None, side, -0.1, mistakes)


def test_an_opponents_failure_is_dropped(team_reward):
    mistakes = {
        -0.1: "You charged an opponent's failure to the trained side.",
        0: "You counted an opponent's failure as a loss.",
        1: "You counted an opponent's failure as a win, so the policy would learn to cause one.",
    }
    for side, opponent in SIDES:
        got = team_reward(side, None, opponent)
        seen = f"For side {side!r} and failed_side {opponent!r}, expected None but got {got!r:.60}."
        for value, mistake in mistakes.items():
            if got == value:
                raise Mistake(f"{mistake} Drop the game. {seen}")
        require(got is None, seen)


OVER_REPLIES = "You took the baseline over replies, so a long game counts many times."


def centred(groups):
    return groups - groups.mean(dim=-1, keepdim=True)


def behind_the_best(groups):
    return groups - groups.amax(dim=-1, keepdim=True)


def spread(multi_step_advantages, rewards, n_replies, estimator):
    def compare(groups):
        if not (isinstance(groups, torch.Tensor) and groups.ndim == 2):
            advice = "compare takes a tensor of shape (groups, episodes). One task is one row."
            raise Mistake(f"{advice} You gave it {groups!r:.80}.")
        rows, members = groups.shape
        if members == len(rewards):
            return estimator(groups)
        if members == sum(n_replies):
            mistake = OVER_REPLIES
        elif members == 1 and rows > 1:
            mistake = "You put each episode in a group of its own, with nothing to compare it to."
        elif members == sum(map(bool, n_replies)):
            mistake = "You left an episode with no replies out of the baseline. It counts too."
        else:
            mistake = "Each episode must count once in the baseline."
        seen = f"For n_replies {n_replies}, you gave compare shape {(rows, members)}"
        raise Mistake(f"{mistake} {seen}, not {(1, len(rewards))}.")

    return call(multi_step_advantages, torch.tensor(rewards), torch.tensor(n_replies), compare)


def expect_three_games(multi_step_advantages):
    mistakes = {
        OVER_REPLIES: [3, 3, 3, -3, -3, -3],
        "You returned one advantage an episode. Repeat each for its replies.": [4, -2, -2],
        "You repeated the rewards. Pass them through compare first.": [6, 6, 6, 0, 0, 0],
        "You divided by the number of replies. Each gets it whole.": [4 / 3] * 3 + [-2, -1, -1],
        "You repeated the whole list. Keep an episode's replies together.": [4, -2, -2] * 2,
        "You repeated each episode equally often. Use its own count.": [4, 4, -2, -2, -2, -2],
        "You kept compare's row dimension. Return a flat tensor.": [[4, 4, 4, -2, -2, -2]],
    }
    got = spread(multi_step_advantages, [6.0, 0.0, 0.0], [3, 1, 2], centred)
    case = "rewards 6 0 0 and n_replies 3 1 2, less the row's mean"
    expect(got, [4, 4, 4, -2, -2, -2], case, mistakes)


def test_the_given_estimator_is_used(multi_step_advantages):
    expect_three_games(multi_step_advantages)
    mistakes = {"You subtracted the mean yourself. Leave that to compare.": [-1, 1, 1]}
    got = spread(multi_step_advantages, [1.0, 3.0], [1, 2], behind_the_best)
    expect(got, [-2, 0, 0], "rewards 1 3 and n_replies 1 2, less the row's best", mistakes)


def test_an_episode_with_no_replies_counts(multi_step_advantages):
    expect_three_games(multi_step_advantages)
    mistakes = {"You gave a reply to an episode that has none.": [-2, -2, -2, 3, -1]}
    got = spread(multi_step_advantages, [0.0, 5.0, 1.0], [3, 0, 1], centred)
    case = "rewards 0 5 1 and n_replies 3 0 1, less the row's mean"
    expect(got, [-2, -2, -2, -1], case, mistakes)
    expect(spread(multi_step_advantages, [0.0, 1.0], [0, 0], centred), [], "n_replies 0 0")


def test_random_groups(multi_step_advantages):
    expect_three_games(multi_step_advantages)
    rng = random.Random(0)
    for episodes in (1, 2, 3, 5, 8, 32):
        rewards = [rng.uniform(-1, 2) for _ in range(episodes)]
        n_replies = [rng.randint(episodes == 1, 12) for _ in range(episodes)]
        pairs = zip(rewards, n_replies, strict=True)
        want = [reward - max(rewards) for reward, count in pairs for _ in range(count)]
        got = spread(multi_step_advantages, rewards, n_replies, behind_the_best)
        expect(got, want, f"{episodes} random episodes, less the row's best")
