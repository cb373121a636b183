from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import Task
from agentrl_lab.data.documents import read_documents, split_passages
from agentrl_lab.envs import EnvSettings
from agentrl_lab.errors import UserError
from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.tools import ToolCall
from tests.agent_recipes import play, rollouts, trainer

pytestmark = pytest.mark.usefixtures("no_charts")


@given(st.text("ab \n", max_size=60), st.integers(1, 5), st.integers(0, 4))
def test_passages_lose_no_word(text, most, overlap):
    passages = [each.split() for each in split_passages(text, most, min(overlap, most - 1))]
    assert all(0 < len(words) <= most for words in passages)
    assert {word for words in passages for word in words} == set(text.split())
    assert " ".join(split_passages(text, most, 0)).split() == text.split()


def test_searching_a_users_folder(tmp_path):
    (tmp_path / ".git").mkdir()
    files = {
        "a.md": "Cats purr.\r\n\r\nThe boiler is in room 12.",
        "b.TXT": "锅炉在地下室。",
        ".git/c.txt": "boiler",
    }
    for (name, text), encoding in zip(files.items(), ["utf-8-sig", "utf-16", "ascii"], strict=True):
        (tmp_path / name).write_bytes(text.encode(encoding))
    env = EnvSettings(env="search", search={"documents": str(tmp_path)}).build_envs()(
        Task("?", "12")
    )
    queries = ["BOILER?", "锅炉", "boiler", "dog", "?"]
    _, *turns = play(env, *(str(ToolCall("search", {"query": query})) for query in queries))
    found = [turn.ask["assistant"][0]["content"] for turn in turns]
    assert found[:2] == ["The boiler is in room 12.", "锅炉在地下室。"] and "No passage" in found[3]
    assert sum(turn.scores["retrieved_rate"] for turn in turns) == 1
    (tmp_path / "d.pdf").touch()
    for path, cause in (tmp_path / "d.pdf", "Save its text"), (Path("absent"), "No such file"):
        with pytest.raises(UserError, match=cause):
            read_documents(path)


def test_retrieved_text_is_trained_only_on_request():
    episodes, cpu = rollouts(trainer("search")), torch.device("cpu")
    masked, whole = (
        RolloutBatch.of(episodes, cpu, mask_observations=on).tokens.actions for on in (True, False)
    )
    assert masked.sum() == sum(episode.n_actions for episode in episodes) < whole.sum()
    assert trainer("search", {"algo.mask_observations": False}).step()["grad_norm"] > 0
