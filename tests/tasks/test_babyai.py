import pytest

from agentrl_lab.course.ladders.blind import best_moves
from agentrl_lab.data import Task
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.envs import Reply
from agentrl_lab.errors import UserError
from agentrl_lab.tasks.babyai import COUNTS, MOVES, BabyAI, rooms

SEAT = "assistant"
SMALL, LARGE = (rooms([level], "dev", 30, True) for level in ("GoToLocalS6N2", "GoToLocal"))


def text_of(turn):
    return turn.ask[SEAT][-1]["content"]


def wins(task, moves):
    (env := BabyAI(task)).reset()
    return any(env.step({SEAT: Reply(MOVES[move], 1)}).reward for move in moves)


@pytest.mark.parametrize(("level", "tasks"), [("GoToLocalS6N2", SMALL), ("GoToLocal", LARGE)])
def test_a_room_is_minigrids_own(level, tasks):
    import gymnasium
    import minigrid  # noqa: F401  (registers the levels)

    theirs = gymnasium.make(f"BabyAI-{level}-v0")
    for task in tasks[:5]:
        (ours := BabyAI(task)).reset()
        view, _ = theirs.reset(seed=task.info["seed"])
        assert ours.world.grid == theirs.unwrapped.grid and ours.view["mission"] == view["mission"]


def test_the_text_lists_just_the_objects_in_view_where_they_are(capsys):
    for task in LARGE:
        lines = text_of((env := BabyAI(task)).reset()).splitlines()[1:]
        world, expected = env.world, []
        for thing in world.get_room(0, 0).objs:
            offset = [a - b for a, b in zip(thing.cur_pos, world.agent_pos, strict=True)]
            forward, right = int(world.dir_vec @ offset), int(world.right_vec @ offset)
            if 0 <= forward <= 6 and abs(right) <= 3:
                words = [thing.color, thing.type] + ["forward", COUNTS[forward]] * bool(forward)
                words += ["right" if right > 0 else "left", COUNTS[abs(right)]] * bool(right)
                expected.append(" ".join(words))
        assert sorted(set(lines) - {"nothing", "wall forward one"}) == sorted(expected)
    assert not capsys.readouterr().out


def test_an_episode_ends_with_its_moves():
    turn, count = (env := BabyAI(SMALL[0])).reset(), 0
    while turn.ask:
        turn, count = env.step({SEAT: Reply("dance", 1)}), count + 1
    assert (count, turn.reward) == (8, 0)


def test_the_parts_share_no_room():
    names = "babyai", "babyai-dev"
    parts = [GENERATED[name, "prompts"].rows(held_out=True) for name in names]
    parts.append(GENERATED["babyai-local", "prompts"].rows(held_out=False))
    seeds = [task.info["seed"] for part in parts for task in part]
    assert len(set(seeds)) == len(seeds)


@pytest.mark.parametrize("info", [{}, {"level": "os:x", "seed": 1}, {"level": "GoToLocal"}])
def test_a_row_that_is_no_room(info):
    with pytest.raises(UserError, match=r"data\.train=babyai"):
        BabyAI(Task("?", "", info=info))


def test_the_blind_search_solves_one_room_and_beats_simple_moves_in_many():
    assert all(wins(task, best_moves([task])) for task in SMALL[:3])
    plans = best_moves(SMALL), [2] * 8, [2, 2, 0] * 2 + [2, 2], [0, 2] * 4
    best, *others = (sum(wins(task, plan) for task in SMALL) for plan in plans)
    assert max(others) < best < len(SMALL)
