import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from agentrl_lab.course import svamp as study
from agentrl_lab.course.svamp_split import split_by_story
from agentrl_lab.data import Task
from agentrl_lab.errors import UserError
from agentrl_lab.rewards import Attempt
from agentrl_lab.runs.statistics import paired_gain
from agentrl_lab.tasks.svamp import calculated_answer
from agentrl_lab.train.resolve import RECIPES


@pytest.mark.parametrize(
    ("result", "reply", "reward", "lenient"),
    [
        ("1200", "1200", 1, 1),
        ("1200", "From 3 shops they made **$1,200** in all.", 0.75, 1),
        ("1200", "They made 1200 from 3 shops.", 0, 1),
        ("-1200", "1200", 1, 1),
        ("7", "-1200", 0, 0),
        ("7", "1200.5", 0, 0),
        (None, "1200", 0, 1),
    ],
)
def test_the_reward_and_the_lenient_reader(result, reply, reward, lenient):
    messages = [{"role": "tool", "content": result}] if result else []
    attempt = Attempt(Task("?", "1200.0"), [*messages, {"role": "assistant", "content": reply}])
    assert calculated_answer(attempt) == {"reward": reward, "lenient_accuracy": lenient}


def test_no_story_is_on_both_sides(svamp, tmp_path):
    files = split_by_story(svamp, tmp_path)
    train, test = ([json.loads(line) for line in f.read_bytes().splitlines()] for f in files)
    assert (len(train), len(test)) == (293, 207)
    assert not {row["story"] for row in train} & {row["story"] for row in test}
    for name in ("Paco", "Razorback", "Debby", "storks"):
        assert sum(any(name in row["question"] for row in side) for side in (train, test)) == 1
    with pytest.raises(UserError):
        split_by_story(svamp, tmp_path)


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=3, max_size=30))
def test_the_paired_interval_is_students_and_copies_do_not_narrow_it(pairs):
    before, after = ([float(pair[side]) for pair in pairs] for side in (0, 1))
    gain, margin = paired_gain(before, after)
    if margin > 1e-9:
        expected = stats.ttest_rel(after, before).confidence_interval()
        assert (gain - margin, gain + margin) == pytest.approx(expected)
    clusters = [*range(len(pairs))] * 3
    assert paired_gain(before * 3, after * 3, clusters) == pytest.approx((gain, margin), abs=1e-9)


def test_the_study_runs_and_goes_on_where_it_stopped(tmp_path, monkeypatch, no_charts):
    recipe = RECIPES["svamp-rl"].read_text(encoding="utf-8").replace(study.MODEL, "tiny")
    (tmp_path / "svamp.yaml").write_text(recipe + "tiny:\n  steps: 1\n", encoding="utf-8")
    monkeypatch.setitem(RECIPES, "svamp-rl", tmp_path / "svamp.yaml")
    monkeypatch.setattr(study, "MODEL", "tiny")
    monkeypatch.setattr(study, "ROOM", {"rollout.max_new_tokens": 24})
    words = "ant bee cat dog elk fox gnu hen owl pig".split()
    rows = [{"question": f"{word} {n}+1", "answer": n + 1} for n, word in enumerate(words)]
    (tmp_path / "rows.json").write_text(json.dumps(rows), encoding="utf-8")

    results = study.study(tmp_path / "rows.json", tmp_path / "out")

    assert len(results["scores"]["svamp/after"]["lenient"]) == 4
    assert study.describe(results).count("by story") == 4
    monkeypatch.delattr(study, "train")
    monkeypatch.delattr(study, "evaluate")
    assert study.study(tmp_path / "rows.json", tmp_path / "out") == results
