from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from agentrl_lab.data import Task
from agentrl_lab.data.documents import Section, read_documents, split_passages
from agentrl_lab.envs import EnvSettings
from agentrl_lab.errors import UserError
from agentrl_lab.rl.batch import RolloutBatch
from agentrl_lab.tools import ToolCall
from agentrl_lab.tools.search import Index, terms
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
    assert found[:2] == ["[a.md] The boiler is in room 12.", "[b.TXT] 锅炉在地下室。"]
    assert "No passage" in found[3]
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


@given(st.text("山水 a。ก่\n", max_size=60), st.integers(1, 5))
def test_passages_in_any_script_lose_no_character(text, most):
    passages = Section(text).passages(most, 0)
    assert "".join("".join(passages).split()) == "".join(text.split())


def test_a_long_chinese_paragraph_is_cut():
    passages = Section("山间的小路弯弯曲曲。" * 200 + "灯塔由周明远设计。").passages(100, 20)
    assert max(map(len, passages)) < 260 and " " not in "".join(passages)
    assert "周明远" in Index(passages).search("谁设计了灯塔", 1)[0]


@pytest.mark.parametrize(
    ("query", "right", "wrong"),
    [
        ("jr 2031", "ＪＲは２０３１年に開く。", "猫がいる。"),
        ("ラジオ", "ﾗｼﾞｵは青い。", "オジラ"),
        ("cafe", "Un cafe\u0301 noir.", "Un chat."),
        ("학교", "학교는 크다.", "교실 학생"),
        ("แมว", "บ้านนี้มีแมวสองตัว", "ม้าวิ่งแล้ว"),
        ("पानी", "यह पानी ठंडा है", "पान पीना पुनः"),
        ("كتاب", "هذا كِتَاب جديد", "هذا قلم"),
        ("上海", "他住在上海。", "海上有船。"),
    ],
)
def test_search_in_other_scripts(query, right, wrong):
    assert Index([wrong, right]).search(query, 1) == [right]


def test_a_passage_names_its_file_and_headings(tmp_path):
    (tmp_path / "house").mkdir()
    text = "---\ntitle: Notes\n---\n# Cellar\n\n## Boiler\nIt is red.\n```sh\n# reset\n```\n"
    text += "\nLamp\n----\nIt is new.\n\n# Sold in 1990\n"
    (tmp_path / "house" / "rooms.md").write_text(text, encoding="utf-8")
    assert [p for section in read_documents(tmp_path) for p in section.passages(50, 0)] == [
        "[house/rooms.md] title: Notes",
        "[house/rooms.md > Cellar > Boiler] It is red. ```sh # reset ```",
        "[house/rooms.md > Cellar > Lamp] It is new.",
        "[house/rooms.md > Sold in 1990] Sold in 1990",
    ]


def test_a_row_with_titled_documents_and_several_answers():
    documents = '[{"title": "Ports", "text": "Ships go to Elinhaven."}]'
    task = Task("?", '["Port Elin", "Elinhaven"]', info={"documents": documents})
    env = EnvSettings(env="search").build_envs()(task)
    _, found, answered = play(env, str(ToolCall("search", {"query": "ships"})), "Elinhaven")
    assert found.ask["assistant"][0]["content"] == "[Ports] Ships go to Elinhaven."
    assert found.scores["retrieved_rate"] == answered.scores["accuracy"] == 1


@given(st.text(st.characters(max_codepoint=127)))
def test_ascii_has_the_same_terms_by_its_quicker_way(text):
    assert terms(text) == terms(f"{text} é")[:-1]
