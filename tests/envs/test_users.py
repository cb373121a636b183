import io
import sqlite3
from pathlib import Path

import pytest

from agentrl_lab.algos.groups import centred_advantages
from agentrl_lab.data import Task
from agentrl_lab.envs import Settings, Turn, register_env
from agentrl_lab.envs.registry import ENVS
from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rl import Advantages
from agentrl_lab.rollout.trajectory import Episode, Trajectory
from agentrl_lab.runs import Run
from agentrl_lab.tools import ToolCall, tool
from agentrl_lab.train.resolve import load_config
from tests.envs.test_tool_use import play
from tests.practice import ROWS, SMALL, ask, build_trainer, run_with

pytestmark = pytest.mark.usefixtures("no_charts")
ROOT = Path(__file__).parents[2]


def trainer(keys, recipe="rlvr"):
    return build_trainer(load_config(recipe, SMALL | {"data.train": ROWS} | keys))


class Endless:
    def __init__(self, task):
        self.task = task

    def reset(self):
        return ask()

    def step(self, replies):
        return ask(reward=0.25)


def test_settings_from_the_command_line_get_their_declared_types():
    def make_env(task, size: int, hard=False, name="", *, ratio: float = 1):
        seen.append((size, hard, name, ratio))
        return Endless(task)

    seen, given = [], {"size": "9", "hard": "true", "name": "007", "ratio": "0.5"}
    trainer({"env": make_env, "env_args": given}).rollouts.env_for(Task("", ""))
    assert seen == [(9, True, "007", 0.5)]
    for wrong, cause in ({"size": "big"}, "env_args.size=big"), ({"size": 1, "szie": 1}, "szie"):
        with pytest.raises(UserError, match=cause):
            trainer({"env": make_env, "env_args": wrong})


def test_a_registered_environment_has_a_section_only_where_it_is_used(tmp_path, monkeypatch):
    class PaySettings(Settings):
        amount: float = 1.0

    def build(config):
        turn = Turn(scores={"paid": config.own_settings.amount})
        return type("Pay", (Endless,), {"step": lambda self, replies: turn})

    monkeypatch.setitem(ENVS, "pay", None)
    register_env("pay", build, settings=PaySettings, metric="paid")
    run = run_with(tmp_path, {"env": "pay", "pay.amount": "3"})
    assert (run.summary["metric"], run.summary["after"], run.config["pay"]) == (
        "paid",
        3,
        {"amount": 3},
    )
    assert not {"pay", "werewolf"} & load_config("rlvr").model_dump().keys()
    with pytest.raises(UserError, match=r"pay\.amount=much"):
        load_config("rlvr", {"env": "pay", "pay.amount": "much"})


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    "end", ["done", "limit", "dropped", "reset", "step", "interrupt", "exit", "close"]
)
def test_every_episode_is_closed_once_however_it_ends(end, is_async):
    made, closed = [], []

    class Holds(Endless):
        def __init__(self, task):
            self.connection = sqlite3.connect(":memory:")  # only its own thread may close it
            made.append(self)

        def fail(self, when, error=ValueError):
            if end == when and made.index(self) == 1:
                raise error

        def reset(self):
            self.fail("reset")
            return ask()

        def step(self, replies):
            self.fail("step")
            self.fail("interrupt", KeyboardInterrupt)
            self.fail("exit", SystemExit)
            return ask() if end == "limit" else Turn(dropped=end == "dropped")

        def close(self):
            self.connection.close()
            closed.append(self)
            self.fail("close")

    class HoldsAsync(Holds):
        async def close(self):
            super().close()

    rl = trainer({"env": HoldsAsync if is_async else Holds, "rollout.max_turns": 2})
    if end in ("done", "limit", "dropped"):
        rl.rollouts.play(rl.policy, [Task("", "")] * 3, Sampling(2))
    else:
        with pytest.raises(KeyboardInterrupt if end == "interrupt" else UserError):
            rl.rollouts.play(rl.policy, [Task("", "")] * 3, Sampling(2))
    assert closed == made and len(made) >= 2


@pytest.mark.parametrize(
    ("key", "value", "limit"),
    [("max_turns", 2, "turn_limit"), ("max_context", 40, "context_limit")],
)
def test_an_environment_can_pay_an_episode_that_a_limit_ends(key, value, limit):
    class Pays(Endless):
        def on_limit(self, which):
            return Turn(reward=-5, scores={f"told/{which}": 1})

    rl = trainer({"env": Pays, f"rollout.{key}": value})
    (episode,) = rl.rollouts.play(rl.policy, [Task("", "")], Sampling(2))
    assert (episode.end, episode.scores) == (limit, {f"told/{limit}": 1})
    assert episode.rewards == [0.25] * (len(episode.rewards) - 1) + [-4.75]


def game(first, second, turns=(0, 1)):
    seats = {name: Trajectory(turns=[turn]) for name, turn in zip("ab", turns, strict=False)}
    paid = {"a": [0.0] * (len(turns) - 1) + [first], "b": [0.0] * (len(turns) - 1) + [second]}
    return Episode(Task("", ""), seats, [0.0] * len(turns), seat_rewards=paid)


@pytest.mark.parametrize("credit", ["episode", "turn"])
def test_each_seat_is_compared_with_the_same_seat(credit):
    algo = Advantages(centred_advantages, credit=credit)
    group = [game(1, -1), game(1, -1), game(-1, 1), game(1, -1, turns=[0])]
    assert algo.of_replies(group).tolist() == [0.5, -0.5, 0.5, -0.5, -1.5, 1.5, 0.5]
    assert not algo.of_replies([game(1, -1)] * 2).any()


def test_nim_pays_both_sides_and_trains_each_move_in_its_own_context(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(ROOT)
    words = "examples/nim/nim.yaml", "steps=1", "rollout.prompts=3", "rollout.store_every=1"
    assert cli("train", *words, "--out", tmp_path)[0] == 0

    (row,) = Run(tmp_path).metrics
    assert row["seat_reward/first"] == -row["seat_reward/second"] and row["reward"] == 0
    assert row["grad_norm"] > 0 and row["sampler_gap"] < 1e-4
    longest = max(Run(tmp_path).rollouts("train", 1), key=lambda episode: len(episode["rewards"]))
    pieces = [p for seat in longest["seats"].values() for p in (*seat["earlier"], seat)]
    assert [len(piece["messages"]) for piece in pieces] == [2] * len(longest["rewards"]) != [2, 2]
    assert "-- a new context" in cli("rollouts", tmp_path, "--limit", 0)[1]


def test_a_new_context_lets_an_episode_outlast_the_limit():
    class Forgets(Endless):
        def step(self, replies):
            return ask("Notes", new_context=["a"])

    def count(attempt):
        return [1.0] * len(attempt.replies)

    keys = {"env": Forgets, "reward": count, "rollout.max_context": 40, "rollout.max_turns": 9}
    rl = trainer(keys)
    (episode,) = rl.rollouts.play(rl.policy, [Task("", "")], Sampling(2))
    assert (episode.end, episode.rewards, len(episode.trajectories)) == ("turn_limit", [1] * 9, 9)


def test_tools_keep_state_for_one_episode():
    class Counter:
        def __init__(self, task):
            self.total, self.is_closed = int(task.ground_truth), False

        @tool
        def add(self, amount: int) -> int:
            """Add to the total."""
            self.total += amount
            return self.total

        def close(self):
            self.is_closed = True

    def double(number: int) -> int:
        """Double a number."""
        return 2 * number

    def reward(attempt):
        counter = attempt.env.state["Counter"]
        return counter.total * counter.is_closed

    rl = trainer({"tools.use": [Counter, double, "calculator"], "reward": reward}, "calculator")
    calls = [ToolCall("add", {"amount": 2})] * 2 + [ToolCall("double", {"number": 4})]
    for _ in range(2):
        episode = play(rl, "".join(map(str, calls)), "Done.")
        results = [m["content"] for m in episode.seats["assistant"].messages if m["role"] == "tool"]
        assert (results, episode.reward) == (["45", "47", "8"], 47)


@pytest.mark.parametrize(
    ("replies", "reward"),
    [
        (["```sql\nselect count(name) from cities;\n```"], 1),
        (["SELECT nothing FROM cities", "SELECT COUNT(*) FROM cities"], 1),
        (["SELECT name FROM cities"], 0.1),
        (["ATTACH 'x.db' AS x", "DROP TABLE cities"], 0),
        (["SELECT COUNT(*) FROM " + ", ".join(["cities"] * 20), ""], 0),
    ],
)
def test_the_sql_example_runs_the_query(monkeypatch, replies, reward):
    monkeypatch.chdir(ROOT)
    rl = build_trainer(load_config("examples/sql/sql.yaml", {"model": "tiny"}))
    episode = play(rl, *replies, task=rl.evaluator.tasks[0])
    assert (episode.reward, episode.scores["accuracy"]) == (reward, reward == 1)
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        episode.env.run("SELECT 1")


FAULTY = """
import random
from agentrl_lab.envs import Turn

class make_env:
    def __init__(self, task):
        self.task = task
    def reset(self):
        text = f"{random.random()} {self.task.ground_truth}"
        return Turn({"a": [{"role": "user", "content": text}]}, reward=1)
    def step(self, replies):
        return Turn({"a": [{"role": "user", "content": "More"}]}, seat_rewards={"A": 1})
"""


def test_check_env_shows_an_episode_and_names_what_is_wrong(cli, tmp_path, monkeypatch):
    (tmp_path / "env.py").write_text(FAULTY, encoding="utf-8")
    code, output = cli("check-env", tmp_path / "env.py", "rollout.max_turns=2", "--tasks", 2)
    assert code == 0 and "mask 0  '<|im_start|>user" in output and output.count("mask 1  ") == 2
    for doubt in (
        "nothing to learn",
        "max_turns",
        "on_limit",
        "pays ['A']",
        "reset() returns",
        "begin differently",
        "ground truth",
    ):
        assert doubt in output
    (tmp_path / "env.py").write_text(FAULTY.replace('"More"', "oops"), encoding="utf-8")
    code, output = cli("check-env", tmp_path / "env.py")
    assert code == 2 and "env.py, line 12: NameError" in output
    monkeypatch.chdir(ROOT)
    assert "No problem was found" in cli("check-env", "examples/nim/nim.yaml")[1]


def test_chat_plays_a_runs_own_environment(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    cli("train", "examples/nim/nim.yaml", "steps=1", "rollout.prompts=1", "--out", tmp_path)
    monkeypatch.setattr("sys.stdin", io.StringIO('many\n{"query": 5}\n'))
    code, output = cli("chat", tmp_path)
    assert (
        code == 0 and "ValueError" in output and "Stones: 5" in output and "seat second" in output
    )
