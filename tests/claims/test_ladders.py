"""The claims of docs/real-agents.md."""

import json
import os
from pathlib import Path
from statistics import fmean

import pytest

from agentrl_lab.course.ladders import babyai, granite
from agentrl_lab.course.ladders.ladder import describe, gain
from agentrl_lab.tasks.calls import CATEGORIES

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture
def folder(tmp_path):
    return Path(os.environ.get("AGENTRL_LAB_RESULTS", tmp_path))


def accuracy(results, rung):
    return fmean(results["rungs"][rung]["scores"]["accuracy"])


@pytest.mark.parametrize("task", ["babyai", "function-calling", "svamp", "wiki-search"])
def test_the_page_shows_the_stored_results(task):
    results = json.loads((DOCS / "ladders" / f"{task}.json").read_bytes())
    assert describe(results) in (DOCS / "real-agents.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_smollm_learns_to_walk(folder):
    print(describe(results := babyai.study(folder / "babyai")))
    for seed in babyai.SEEDS:
        assert accuracy(results, f"RL, seed {seed}") >= 0.9
        assert results["runs"][f"rl-{seed}"]["minutes"] < 20
    assert max(accuracy(results, rung) for rung in ("blind", "best prompt")) < 0.5
    change, margin = gain(
        results, "GoToLocal, curriculum", "GoToLocal, RL in small rooms", "accuracy"
    )
    assert change > margin
    assert accuracy(results, "GoToLocal, more RL") >= 0.8


@pytest.mark.slow
def test_granite_learns_snips(folder, public, monkeypatch):
    monkeypatch.setenv("AGENTRL_LAB_DATA", str(public("snips").parent))
    print(describe(results := granite.function_calling(folder / "function-calling")))
    assert accuracy(results, "SFT and RL") >= 0.65
    for category in CATEGORIES:
        rungs = (f"BFCL {category}, {stage}" for stage in ("trained", "untrained"))
        assert gain(results, *rungs, "accuracy")[0] > -0.15


@pytest.mark.slow
def test_granite_learns_svamp(folder, public, monkeypatch):
    monkeypatch.setenv("AGENTRL_LAB_DATA", str(public("svamp").parent))
    print(describe(results := granite.svamp(folder / "svamp")))
    two = "two operations, SFT and RL", "two operations, best prompt"
    for rung, below in ("SFT", "best prompt"), ("SFT and RL", "SFT"), two:
        change, margin = gain(results, rung, below, "lenient_accuracy")
        assert change > margin


@pytest.mark.slow
def test_granite_learns_to_answer_in_few_words(folder, public, monkeypatch):
    monkeypatch.setenv("AGENTRL_LAB_DATA", str(public("xquad").parent))
    print(describe(results := granite.wiki_search(folder / "wiki-search")))
    change, margin = gain(results, "SFT and RL", "best prompt", "f1")
    assert change - margin > 0.2
    chinese = "Chinese, trained in English", "Chinese, untrained"
    change, margin = gain(results, *chinese, "lenient_accuracy")
    assert change > margin
