import json
import shutil
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.algos.league import opponent_probabilities
from agentrl_lab.errors import UserError
from agentrl_lab.runs.cross_play import CrossPlay
from agentrl_lab.train import cross_play, train
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

NIM = {
    "env": Path(__file__).parents[2] / "examples" / "nim" / "against_scripts.py",
    "data.train": [{"query": stones} for stones in range(1, 9)],
    "data.eval": [{"query": stones} for stones in range(9, 17)],
    "rollout.max_new_tokens": 4,
    "rollout.samples": 4,
}
pytestmark = pytest.mark.usefixtures("no_charts")


def trainer(recipe, keys):
    return build_trainer(load_config(recipe, keys))


@given(st.lists(st.tuples(st.floats(0.1, 9), st.floats(0, 1)), min_size=1), st.floats(0, 4))
def test_opponent_probabilities_are_a_distribution(pool, focus):
    probabilities = opponent_probabilities(*map(list, zip(*pool, strict=True)), focus)
    assert min(probabilities) >= 0 and sum(probabilities) == pytest.approx(1)


def test_a_group_shares_its_match_and_only_the_policys_seats_are_trained():
    opponents = "self,past,perfect,model:tiny-sft"
    rl = trainer("rlvr", NIM | {"league.opponents": opponents, "rollout.prompts": 32})
    sampled = rl.rollouts.for_step(rl.policy, 1)
    metrics = sampled.metrics
    groups = [group for group in sampled.groups if group]  # a script may win before we move
    assert {group[0].match["opponent"] for group in groups} == set(opponents.split(","))
    for group in groups:
        ((side, opponent),) = {(e.match["side"], e.match["opponent"]) for e in group}
        for episode in group:
            assert opponent == "self" or set(episode.seats) <= {side}
            assert episode.match["result"] == (sum(episode.rewards_of(side)) > 0)
    assert 0 < metrics["win_rate"] < 1


def test_focus_prefers_the_opponent_that_wins():
    rl = trainer("rlvr", NIM | {"league.opponents": "perfect,takes-one", "league.focus": 4})
    won = [[0.0 if m.opponent == "perfect" else 90.0, 100.0] for m in rl.rollouts.league.matches]
    rl.rollouts.league.replay([torch.tensor([won]), torch.tensor([])])
    assert {match.opponent for match in rl.rollouts.league.draw(2, 8, 2, 0)} == {"perfect"}


def test_a_side_may_have_opponents_of_its_own():
    keys = {"league.by_side.first": "past,perfect", "league.opponents": "random"}
    rl = trainer("rlvr", NIM | keys | {"rollout.prompts": 32})
    met = {
        (match.side, match.opponent)
        for match in rl.rollouts.league.draw(
            1, rl.rollouts.tasks_per_step, rl.rollouts.group_size, 0
        )
    }
    assert met == {("first", "past"), ("first", "perfect"), ("second", "random")}


def test_a_resumed_league_meets_the_same_past(tmp_path):
    keys = NIM | {"league.opponents": "3*past,random", "league.snapshot_every": 1, "steps": 5}
    keys |= {"league.keep": 2, "league.focus": 1, "optim.lr": 1e-3}
    keys |= {"checkpoint.every": 3, "checkpoint.keep": 2}
    whole = train("rlvr", keys, out=tmp_path / "whole", quiet=True)
    stopped = shutil.copytree(whole.path, tmp_path / "stopped")
    for name in ("summary.json", "checkpoints/step_000005.pt"):
        (stopped / name).unlink()
    shutil.rmtree(stopped / "model")
    resumed = train("rlvr", keys, out=stopped, resume=True, quiet=True)
    for name in ("reward", "grad_norm", "surprise"):
        assert resumed.curve(name)[1] == pytest.approx(whole.curve(name)[1])


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        (NIM | {"league.opponents": "perfekt"}, "'perfekt' is no player"),
        (NIM | {"league.opponents": "0*past"}, "share above 0"),
        (NIM | {"league.opponents": "past,past"}, "new name"),
        (NIM | {"league.opponents": "past", "rollout.staleness": 1}, "cannot be combined"),
        ({"league.opponents": "self"}, "no `sides`"),
        (NIM | {"league.opponents": "past", "league.by_side.third": "past"}, "names no side"),
        (NIM | {"league.opponents": "past", "league.by_side.first": "0*past"}, "by_side.first"),
    ],
)
def test_a_league_that_cannot_be_played(keys, cause):
    with pytest.raises(UserError, match=cause):
        trainer("rlvr", keys).step()


def test_cross_play_finds_what_is_known_of_nim(tmp_path):
    table = cross_play("rlvr", ["perfect", "takes-one", "model:tiny"], NIM)
    # Best play wins unless the pile is a multiple of 4. Taking one wins from an odd pile.
    assert (table.cells[0][0], table.cells[1][1]) == ((0.75, 8), (0.5, 8))
    assert "75.0 (41 to 93)" in str(table) and table.players[2] == "tiny"
    assert table.write(tmp_path).stat().st_size > 1000
    assert CrossPlay(**json.loads((tmp_path / "cross_play.json").read_bytes())).rates == table.rates


def test_the_cross_play_command(tmp_path, cli):
    out = tmp_path / "table"
    words = ["cross-play", "werewolf-league", "scripted", "random", "eval.limit=40", "--out", out]
    assert cli(*words)[0] == 0 and cli(*words)[0] == 2
    (strong, _), (weak, _) = (
        row[0] for row in json.loads((out / "cross_play.json").read_bytes())["cells"]
    )
    assert strong > 0.5 > weak


def test_the_werewolf_league_never_meets_the_sceptic(tmp_path):
    keys = {"steps": 1, "eval.limit": 8, "rollout.prompts": 4, "rollout.samples": 2}
    run = train("werewolf-league", keys | {"rollout.store_every": 1}, out=tmp_path, quiet=True)
    assert "sceptic" not in str(run.config) and "past" in run.config["league"]["opponents"]
    assert {e["match"]["side"] for e in run.episodes()} == {"werewolf", "good_guy"}
