"""Each recipe for a real model is exported, or refused with its reason."""

import pytest

from agentrl_lab.data.downloads import FOLDER

pytestmark = pytest.mark.parametrize("framework", ["openrlhf", "verl"])
CHANGES = {
    "function-calling": ["warm_start.steps=0", "optim.schedule=constant"],
    "wiki-search": ["warm_start.steps=0"],
    "svamp": ["warm_start.steps=0", "eval.metric=null"],
}


@pytest.mark.parametrize("recipe", CHANGES)
def test_following_the_refusal_gives_an_export(
    cli, public, monkeypatch, tmp_path, framework, recipe
):
    monkeypatch.setenv(FOLDER, str(public("snips").parent))
    words = ["export", framework, recipe, "--out", tmp_path / "out"]
    code, output = cli(*words)
    assert code == 2 and f"Set {CHANGES[recipe][0]}" in output
    code, output = cli(*words, *CHANGES[recipe])
    assert code == 0, output


def test_babyai_is_refused_for_its_credit(cli, tmp_path, framework):
    code, output = cli("export", framework, "babyai", "--out", tmp_path / "out")
    assert code == 2 and "algo.credit=step: it takes one reward for an episode" in output
