import functools
import json
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentrl_lab.base.splits import load_data
from agentrl_lab.data import downloads
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.errors import UserError
from agentrl_lab.rewards import Attempt
from agentrl_lab.rewards.function_calls import call_scores
from agentrl_lab.tasks.calls import REHEARSED, as_chat, snips
from agentrl_lab.train.resolve import load_config


@pytest.fixture
def data(public, monkeypatch):
    monkeypatch.setenv(downloads.FOLDER, str(public("snips").parent))


def test_snips_parts_share_no_request_and_each_label_earns_all(data):
    parts = [snips(part) for part in ("train", "dev", "test")]
    queries = [task.query for part in parts for task in part]
    assert len(set(queries)) == len(queries) > 2700 and len(parts[2]) > 690
    for task in (task for part in parts for task in part[::9]):
        assert call_scores(Attempt(task, as_chat(task).messages))["accuracy"] == 1


def test_bfcl_is_only_for_testing(data):
    assert len(GENERATED["bfcl", "prompts"].rows(held_out=True)) == 1040
    with pytest.raises(UserError, match="only for testing"):
        GENERATED["bfcl", "prompts"].rows(held_out=False)


def test_a_download_is_checked_and_kept(public, tmp_path, monkeypatch):
    name, served = "RateBook/train_RateBook.json", tmp_path / "server" / "place"
    (served / "RateBook").mkdir(parents=True)
    monkeypatch.delenv(downloads.FOLDER, raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path / "cache")
    handler = functools.partial(SimpleHTTPRequestHandler, directory=served.parent)
    public_set = downloads.PublicSet("snips", "credit", "place")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(downloads, "HOST", f"http://127.0.0.1:{server.server_port}")
        (served / name).write_text("changed", encoding="utf-8")
        with pytest.raises(UserError, match=r"(?s)SHA256.*AGENTRL_LAB_DATA"):
            public_set.file(name)
        (served / name).write_bytes(content := public(f"snips/{name}").read_bytes())
        assert public_set.file(name).read_bytes() == content
        server.shutdown()
    assert public_set.file(name).read_bytes() == content


def test_a_shorter_menu_calls_only_a_tool_that_it_has(data):
    rows = GENERATED["snips-mix", "prompts"].rows(held_out=False)
    for task in rows:
        offered = {tool["name"] for tool in task.info["tools"]}
        assert {call["name"] for call in json.loads(task.ground_truth)} <= offered
    short = [
        task.ground_truth == "[]" for task in rows[:-REHEARSED] if len(task.info["tools"]) == 1
    ]
    assert 0.4 < sum(short) / len(short) < 0.6
    for task in rows[::7]:
        assert call_scores(Attempt(task, as_chat(task).messages))["accuracy"] == 1


@pytest.mark.parametrize(
    ("name", "unit", "sizes"),
    [
        ("xquad-en", "article", [790, 104, 296]),
        ("xquad-zh", "article", [790, 104, 296]),
        ("svamp", "story", [242, 51, 207]),
    ],
)
def test_no_article_or_story_is_in_two_parts(data, name, unit, sizes):
    sides = (name, False), (f"{name}-dev", True), (name, True)
    parts = [GENERATED[each, "prompts"].rows(held_out=held_out) for each, held_out in sides]
    units = [each for part in parts for each in {task.info[unit] for task in part}]
    assert [*map(len, parts)] == sizes and len(set(units)) == len(units)


def test_humaneval_trains_on_what_is_not_held_out(data):
    config = load_config("code", {"data.train": "humaneval", "eval.limit": 100})
    (split,) = load_data(config).values()
    assert (len(split.train), len(split.held_out)) == (64, 100)
    config.check_rows(split.train)


def test_another_file_in_a_sets_place_is_named(tmp_path, monkeypatch):
    (tmp_path / "xquad").mkdir()
    (tmp_path / "xquad" / "xquad.en.json").write_text("<html>", encoding="utf-8")
    monkeypatch.setenv(downloads.FOLDER, str(tmp_path))
    with pytest.raises(UserError, match="not the file that was published"):
        GENERATED["xquad-en", "prompts"].rows(held_out=True)
