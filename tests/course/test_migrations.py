import importlib
import json
import shutil
from pathlib import Path

import pytest

from agentrl_lab.course.migrations import MOVED, migrate, with_new_imports
from agentrl_lab.course.record import verdicts

OLD = Path(__file__).parents[1] / "fixtures" / "00e29d6" / "solutions"


@pytest.mark.parametrize("new", MOVED.values())
def test_every_move_leads_to_a_module(new):
    assert importlib.import_module(f"agentrl_lab.{new}").__name__.endswith(new)


@pytest.mark.parametrize(
    ("old", "used"),
    [
        ("from agentrl_lab.envs.shop import Shop", "Shop"),
        ("import agentrl_lab.envs.werewolf.rules", "agentrl_lab.tasks.werewolf.rules.Event"),
        ("from agentrl_lab.envs import shop", "shop.Shop"),
        ("from agentrl_lab.envs import shop as store", "store.Shop"),
        ("from agentrl_lab.envs import Turn", "Turn"),
        ("from agentrl_lab.rollout.collector import Game, play_together", "Game"),
        ("from agentrl_lab.rollout.collector import (\n    Game,\n)", "Game"),
        ("from agentrl_lab.rollout.collector import Game as G", "G"),
    ],
)
def test_an_old_import_gives_the_same_names(old, used):
    exec(new := with_new_imports(old), names := {})
    assert isinstance(eval(used, names), type)
    assert with_new_imports(new) == new


def test_old_answers_are_migrated_when_first_graded_and_kept_as_they_were(course):
    for name in "v1_0/shop_env.py", "v0_5/play_together.py":
        shutil.copy(OLD / name, course.root / "labs" / name)
    answer = course.exercise("shop_env").file
    answer.write_bytes(before := answer.read_bytes().replace(b"\n", b"\r\n") + "# 笔记".encode())
    standing = verdicts(course)
    assert standing["shop_env"].state == standing["play_together"].state == "passed"
    assert answer.read_bytes() == before.replace(b"envs.shop", b"tasks.shop.env")
    (backup,) = (course.root / ".agentrl" / "backups").iterdir()
    assert (backup / "labs" / "v1_0" / "shop_env.py").read_bytes() == before


def test_a_stub_is_left_for_update_and_a_learners_cell_is_not(course):
    stub = course.exercise("play_together").file
    stub.write_bytes(old := stub.read_bytes().replace(b"EpisodeState", b"Game"))
    (notebook := course.root / "notebooks" / "mine.ipynb").parent.mkdir()
    notebook.write_text(
        json.dumps(["from agentrl_lab.utils.waiting import wait_for_all\n"]), "utf-8"
    )
    migrate(course, notebooks=True)
    assert stub.read_bytes() == old
    assert "agentrl_lab.utils.event_loop" in notebook.read_text(encoding="utf-8")
