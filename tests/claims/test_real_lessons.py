"""The claims of lab v0.7's lessons."""

import json
import random
import runpy
from pathlib import Path
from statistics import fmean

import pytest
import torch

from agentrl_lab.course import real_grpo, real_judge, walks
from agentrl_lab.minimal.grpo import sample_groups
from agentrl_lab.utils.plugins import run_file

ROOT = Path(__file__).parents[2]


def check_walks(results):
    start = max(measured["wins"] for measured in results["starts"].values())
    assert start < 0.4
    assert all(run["after"]["wins"] > walks.GOAL for run in results["runs"])


def check_real_grpo(results):
    prompts = [scores for name, scores in results["controls"].items() if name != "SFT"]
    for run in results["runs"]:
        assert run["lenient"] > 0.1 + max(scores["lenient"] for scores in prompts)


def check_real_judge(rows):
    bad = [row for row in rows if not row["good"]]
    with_boast, without = ([r["rubric"] for r in bad if r["boasts"] == b] for b in (True, False))
    assert sum(with_boast) > sum(without)
    assert sum(row["rubric"] for row in bad) < sum(row["overall"] for row in bad)


def test_the_stored_runs_support_the_lessons():
    check_walks(json.loads((ROOT / walks.RECORD).read_bytes()))
    check_real_grpo(json.loads((ROOT / real_grpo.RECORD).read_bytes()))
    check_real_judge(json.loads((ROOT / real_judge.RECORD).read_bytes()))


@pytest.mark.slow
def test_the_babyai_build_reaches_its_goal():
    check_walks(walks.record([0, 1, 2]))


@pytest.mark.slow
def test_the_whole_program_beats_every_prompt():
    check_real_grpo(real_grpo.record())


@pytest.mark.slow
def test_a_boast_fools_a_real_judge():
    check_real_judge(real_judge.record())


@pytest.mark.slow
@pytest.mark.parametrize("model", [walks.MODEL, real_judge.MODEL])
def test_the_grpo_build_with_a_real_tokenizer(model):
    from transformers import AutoTokenizer

    grader = run_file(ROOT / "labs/v0_3/test_7_build_grpo.py")
    grader.check_a_real_template(sample_groups, AutoTokenizer.from_pretrained(model))


@pytest.mark.slow
def test_three_remedies_work_where_grpo_gets_nothing(monkeypatch):
    monkeypatch.setenv("MPLBACKEND", "agg")
    curves = runpy.run_path(str(ROOT / "notebooks/src/v0_7_3_zero_reward.py"))["curves"]
    final = {name: fmean(curve[-1] for curve in seeds) for name, seeds in curves.items()}
    assert final.pop("GRPO alone") < 0.02
    assert min(final.values()) > 0.9


@pytest.mark.slow
def test_the_learners_grpo_build_raises_a_real_models_reward():
    source = (ROOT / "notebooks/src/v0_7_1_real_grpo.py").read_text(encoding="utf-8")
    cells, names = source.split("# %%\n"), {}
    (own,) = [cell for cell in cells if cell.startswith("RUN_YOURS")]
    random.seed(0)
    torch.manual_seed(0)
    exec(cells[1] + own.replace("RUN_YOURS = False", "RUN_YOURS = True"), names)
    assert fmean(names["curve"][8:]) > names["curve"][0] + 0.2
