import random

import pytest

from agentrl_lab.runs import Run
from agentrl_lab.runs.headline import whether_it_worked
from agentrl_lab.runs.writer import writing


def verdict(folder, metric, before, after, cases, episodes=(), **others):
    with writing(folder, {"trainer": "rl"}, resume=False) as writer:
        for step, rewards in enumerate(episodes):
            records = [
                {"task": {"query": str(n), "ground_truth": "", "source": ""}, "reward": reward}
                | {"rewards": [reward], "scores": {}, "end": "done", "truncated": 0, "seats": {}}
                for n, reward in enumerate(rewards)
            ]
            writer.store("eval", step, records, {})
        summary = {"metric": metric, "before": before, "after": after, "n_eval": cases}
        writer.finish(summary | {"steps": 1, "seconds": 1.0} | others)
    return whether_it_worked(Run(folder))


@pytest.mark.parametrize(
    ("metric", "before", "after", "cases", "said"),
    [
        ("accuracy", 0.5, 0.9, 100, "It worked."),
        ("accuracy", 0.5, 0.75, 8, "No clear change"),
        ("accuracy", 0.9, 0.5, 100, "It got worse."),
        ("loss", 2.0, 1.0, 8, "The figure fell, which may be luck."),
        ("return", 20.0, 20.0, 8, "No change."),
    ],
)
def test_a_summary_alone(tmp_path, metric, before, after, cases, said):
    assert verdict(tmp_path, metric, before, after, cases).startswith(said)


@pytest.mark.parametrize(
    ("gain", "said"), [(0.01, "No clear change"), (0.3, "It worked."), (-0.3, "It got worse.")]
)
def test_a_plain_reward_is_tested_against_chance(tmp_path, gain, said):
    rng = random.Random(0)
    before = [rng.random() for _ in range(100)]
    after = [reward + gain for reward in rng.sample(before, 100)]
    means = sum(before) / 100, sum(after) / 100
    assert verdict(tmp_path, "reward", *means, 100, (before, after)).startswith(said)


@pytest.mark.parametrize(("after", "said"), [(21.0, "No clear change"), (90.0, "It worked.")])
def test_a_figure_with_no_stored_cases_is_tested_by_its_spread(tmp_path, after, said):
    spreads = {key: {"mean_return_std": 10.0} for key in ["eval_before", "eval_after"]}
    assert verdict(tmp_path, "mean_return", 20.0, after, 30, **spreads).startswith(said)
