import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.algos.passes import pass_at_k
from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Completion
from agentrl_lab.rewards.names import parse_reward
from agentrl_lab.rewards.shaping import verify_integer
from agentrl_lab.rollout.trajectory import Episode, Trajectory
from agentrl_lab.runs import Run
from agentrl_lab.train import train
from tests.practice import pay

NAMES = ["answer", "tiny-reward", "my rewards/run-2.py", "runs/lr-1e-3"]


@given(
    st.dictionaries(st.sampled_from(NAMES), st.floats(-1e6, 1e6), min_size=1),
    st.sampled_from(["", " "]),
)
def test_a_written_sum_reads_back(weights, space):
    parts = [f"{'+-'[w < 0]}{space}{abs(w)!r}{space}*{space}{name}" for name, w in weights.items()]
    assert parse_reward(space.join(parts)) == weights


def test_weights_may_be_left_out():
    assert parse_reward("tiny-reward+format - length") == {
        "tiny-reward": 1,
        "format": 1,
        "length": -1,
    }


@pytest.mark.parametrize("text", ["", "answer*2", "answer+2*", "answer+answer", "2**answer", "-"])
def test_a_bad_sum_is_explained(text):
    with pytest.raises(UserError, match="reward"):
        parse_reward(text)


def test_each_part_is_logged_and_length_leaves_out_tool_output(tiny):
    seat = Trajectory()
    seat.write(Completion([9] * 4, [0.0] * 4), "Let me see.", 0)
    seat.read([9] * 3, [{"role": "tool", "content": "### ANSWER: 7 ###"}])
    seat.write(Completion([9] * 5, [0.0] * 5), "### ANSWER: 8 ###", 1)
    episode = Episode(Task("?", "7"), {"a": seat}, rewards=[0.0, 2.0])
    pay([episode], "answer+0.5*format-0.1*length", tiny.chat)
    assert episode.scores == {"reward/answer": 0, "reward/format": 1, "reward/length": 9}
    assert episode.reward == pytest.approx(2 + 0.5 - 0.9)


THEIR_STYLE = """
import torch
calls = []

def reward(a, helper, of, its, own):
    pass

def reward_func(queries, prompts, labels):
    (query,), (prompt,), (label,) = queries, prompts, labels
    calls.append(query)
    assert query.startswith(prompt) and prompt.endswith("<|im_start|>assistant\\n")
    right = torch.tensor([f"ANSWER: {label} " in query[len(prompt):]]).float()
    rewards = right if len(calls) < LIMIT else right * torch.nan
    return {"rewards": rewards, "scores": right, "extra_logs": {"size": torch.tensor([len(query)])}}
"""


def test_an_openrlhf_reward_file_works_and_its_nan_stops_the_run(tmp_path):
    file = tmp_path / "theirs.py"
    file.write_text(THEIR_STYLE.replace("LIMIT", "15"), encoding="utf-8")
    keys = {"reward": file, "steps": 3, "eval.limit": 2, "rollout.prompts": 1}
    with pytest.raises(UserError, match=r"theirs.py' failed on sums, row .* nan"):
        train("rlvr", keys, out=tmp_path / "run")
    assert (tmp_path / "run" / "checkpoints" / "step_000001.pt").exists()

    (row,) = Run.open(tmp_path / "run").metrics
    assert row["reward"] == row["accuracy"] == row["log/score"]
    assert row["log/size"] > 40


@given(st.text("#ANSWER: -07\n", max_size=40))
def test_junk_never_verifies_as_a_number_that_it_lacks(junk):
    assert not verify_integer(junk, 5)


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.data())
def test_pass_at_k_is_the_mean_over_every_way_to_pick(tries, data):
    k = data.draw(st.integers(1, len(tries)))
    picks = [any(pick) for pick in itertools.combinations(tries, k)]
    assert pass_at_k(len(tries), sum(tries), k) == pytest.approx(sum(picks) / len(picks))


def test_eval_measures_pass_at_k(cli):
    words = ["eval", "tiny", "eval.samples=6", "eval.limit=3"]
    assert "eval.temperature" in cli(*words)[1]
    output = cli(*words, "eval.temperature=1")[1]
    assert all(f"pass@{k}: " in output for k in (1, 2, 4, 6))
