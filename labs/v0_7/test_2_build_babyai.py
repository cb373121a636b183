"""Graded tests for the BabyAI environment. Each takes one of your stages as its argument."""

from collections import Counter

import numpy as np
import torch
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX

from agentrl_lab.course.expect import expect, expect_equal, require
from agentrl_lab.course.grading import Mistake
from agentrl_lab.minimal import babyai

MISSION = "go to the red ball"
LEFT, RIGHT, FORWARD = range(3)


def check_view(view_text, things, want, mistakes=None):
    """A thing is (name, column, row). The lines of `want` and `mistakes` are joined by commas."""
    image = np.zeros((7, 7, 3), dtype=np.uint8)
    image[:, 2:, 0] = OBJECT_TO_IDX["empty"]
    for name, column, row in things:
        colour, kind = name.split()
        image[column, row] = OBJECT_TO_IDX[kind], COLOR_TO_IDX[colour], 0

    def text(lines):
        return "\n".join([MISSION, *lines.split(", ")])

    known = {message: text(lines) for message, lines in (mistakes or {}).items()}
    known["Put the mission on the first line."] = want.replace(", ", "\n")
    known["Put no line break at the end."] = text(want) + "\n"
    case = " and ".join(f"a {name} in column {c}, row {r}" for name, c, r in things)
    got = view_text({"image": image, "direction": 0, "mission": MISSION})
    expect_equal(got, text(want), case or "an empty view", known)


def test_one_object(view_text):
    mistakes = {
        "Left and right are swapped. Column 0 is on the left.": "red ball forward two right one",
        "You read image[row][column]. The column comes first.": "red ball forward four right one",
        "The agent is in row 6, so forward is 6 - row.": "red ball forward four left one",
        "Write the distances as words.": "red ball forward 2 left 1",
    }
    check_view(view_text, [("red ball", 2, 4)], "red ball forward two left one", mistakes)


def test_a_distance_of_zero(view_text):
    mistakes = {"Leave out a distance of 0.": "blue key forward zero right three"}
    check_view(view_text, [("blue key", 6, 6)], "blue key right three", mistakes)
    check_view(view_text, [("green box", 3, 3)], "green box forward three")


def test_walls_and_an_empty_view(view_text):
    check_view(view_text, [], "nothing")
    mistakes = {"Name a wall only if it is directly in front.": "wall forward two"}
    check_view(view_text, [("grey wall", 3, 4)], "nothing", mistakes)
    mistakes = {"A wall's line has no colour.": "grey wall forward one"}
    walls = [("grey wall", 2, 5), ("grey wall", 3, 5), ("grey wall", 4, 6)]
    check_view(view_text, walls, "wall forward one", mistakes)


def test_the_order(view_text):
    far, near = "red ball forward three", "blue key right one"
    mistakes = {"Put the nearest thing first.": f"{far}, {near}"}
    check_view(view_text, [("red ball", 3, 3), ("blue key", 4, 6)], f"{near}, {far}", mistakes)
    side, ahead = "blue key left one", "wall forward one"
    mistakes = {"In a tie, the smaller sideways distance comes first.": f"{side}, {ahead}"}
    check_view(view_text, [("blue key", 2, 6), ("grey wall", 3, 5)], f"{ahead}, {side}", mistakes)
    left, right = "red box left two", "blue box right two"
    mistakes = {"In a full tie, left comes before right.": f"{right}, {left}"}
    check_view(view_text, [("red box", 1, 6), ("blue box", 5, 6)], f"{left}, {right}", mistakes)


def test_a_seed_gives_its_room(open_room):
    opened = [open_room(seed) for seed in range(40)]
    for seed, (room, text) in enumerate(opened):
        if text != babyai.open_room.__wrapped__(seed)[1]:
            raise Mistake(
                f"Room {seed} begins with another text. Check its sizes, and call reset(seed=seed)."
            )
        if room.max_steps != 8:
            raise Mistake(f"Your room allows {room.max_steps} moves. Pass max_steps=8.")
    require(opened[0][0] is not opened[1][0], "Make a new room in each call.")


def test_a_win(take_move):
    room, _ = babyai.open_room(1)  # the goal is two cells ahead
    for move in LEFT, RIGHT:
        text, reward, is_over = take_move(room, move)
        expect(reward, 0, "the reward of a move that does not win")
        require(not is_over, "The episode is not over after a turn on the spot.")
    expect_equal(text, babyai.open_room(1)[1], "the text after turning left and then right")
    _, reward, is_over = take_move(room, FORWARD)
    mistakes = {"That is minigrid's reward, which is smaller for a late win.": 1 - 0.9 * 3 / 8}
    expect(reward, 1, "the reward of a win in three moves", mistakes)
    if not is_over:
        raise Mistake("A win ends the episode. minigrid calls that `terminated`.")


def test_the_moves_run_out(take_move):
    room, _ = babyai.open_room(1)
    results = [take_move(room, LEFT) for _ in range(8)]
    expect([reward for _, reward, _ in results], [0] * 8, "the rewards of turning left 8 times")
    require(not any(is_over for *_, is_over in results[:7]), "You ended the episode too early.")
    if not results[7][2]:
        raise Mistake("The eighth move ends the episode. minigrid calls that `truncated`.")


def test_the_episodes_are_what_happened(play_rooms):
    torch.manual_seed(0)
    calls, seeds = [], [3, 1, 1, 1, 1, 1, 1, 2, 5, 4]

    def policy(texts):
        calls.append(list(texts))
        return torch.tensor([[0.0, 0.5, 0.5] if "wall" in t else [0.3, 0.0, 0.7] for t in texts])

    episodes = play_rooms(policy, list(seeds))
    expect(len(episodes), len(seeds), "the number of episodes")
    for seed, (texts, moves, reward) in zip(seeds, episodes, strict=True):
        require(all(type(move) is int for move in moves), "A move is an int. Use int(...).")
        room, first = babyai.open_room(seed)
        after, rewards, endings = zip(*[babyai.take_move(room, m) for m in moves], strict=True)
        if any(endings[:-1]):
            raise Mistake("You went on playing a room after its episode was over.")
        require(endings[-1], f"You left room {seed} before its episode was over.")
        mistakes = {
            "Record the text before each move, and not after it.": list(after),
            "Leave out the text after the last move.": [first, *after],
        }
        expect_equal(list(texts), [first, *after[:-1]], f"the texts of room {seed}", mistakes)
        expect(reward, rewards[-1], f"the reward of room {seed}")
        if any(move == ("wall" not in text) for text, move in zip(texts, moves, strict=True)):
            raise Mistake("You made a move whose probability was 0. Are the texts out of order?")
    if any(count > 1 for count in Counter(text for call in calls for text in call).values()):
        raise Mistake("You gave the policy a text twice. Keep its answers in a dict.")
    if [] in calls:
        raise Mistake("You called the policy with no texts. A model cannot read an empty batch.")
    if len(calls) > 8:
        raise Mistake(f"You called the policy {len(calls)} times in 8 turns. Ask for all at once.")


def test_each_episode_samples(play_rooms):
    torch.manual_seed(0)
    episodes = play_rooms(lambda texts: torch.tensor([[0.3, 0.0, 0.7]] * len(texts)), [1] * 40)
    if len({moves[0] for _, moves, _ in episodes}) == 1:
        raise Mistake("Every episode made the same move. Keep the probabilities, and sample anew.")
    # The answers of an earlier call are those of an earlier model.
    ((_, moves, _),) = play_rooms(lambda texts: torch.eye(3)[[RIGHT] * len(texts)], [1])
    expect_equal(list(moves), [RIGHT] * 8, "a second policy, which always turns right")
