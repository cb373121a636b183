import functools
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentrl_lab.data import downloads
from agentrl_lab.data.registry import GENERATED
from agentrl_lab.errors import UserError
from agentrl_lab.rewards import Attempt
from agentrl_lab.rewards.function_calls import call_scores
from agentrl_lab.tasks.calls import as_chat, snips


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
