"""An endpoint is measured in the same environment as a local model."""

from contextlib import closing

import pytest

from agentrl_lab.api.chat import Progress, openai_chat
from agentrl_lab.api.server import Server
from agentrl_lab.errors import UserError
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rollout.batched_writer import BatchedWriter
from agentrl_lab.runs import Run
from agentrl_lab.tools import ToolCall
from agentrl_lab.train import evaluate, train


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def chats(result):
    return [episode["seats"]["assistant"]["messages"] for episode in result.episodes]


def test_a_served_model_plays_as_it_does_locally(tmp_path, no_charts):
    keys = {"eval.limit": 10}
    run = train(
        "calculator", keys | {"steps": 8, "optim.lr": 5e-4}, out=tmp_path / "run", quiet=True
    )
    with closing(Server(BatchedWriter(load_policy(str(run.path)), 32, 64), "mine")) as server:
        address = server.address.replace("//", "//me:secret@") + "/v1"
        remote = evaluate(address, keys, recipe="calculator", out=tmp_path / "remote")
    local = evaluate(run.path)
    assert remote.figures == local.figures and local.figures["tool_calls"] > 0
    assert chats(remote) == chats(local)
    assert Run(tmp_path / "remote").measurement["target"].startswith("mine at 127.0.0.1")
    files = [file for file in (tmp_path / "remote").rglob("*") if file.is_file()]
    assert not any(b"secret" in file.read_bytes() for file in files)


def test_a_refused_request_drops_only_its_episode_and_rewards_read_the_text():
    async def write(key, request):
        if request.messages[-1]["content"] == "bad":
            raise UserError("Too long.")
        yield Progress(f"I am {request.model}", "stop", [1], [1, 2, 3])

    def reward_func(queries, prompts, labels):
        return {"rewards": float(queries[0].endswith("I am big"))}

    rows = [{"question": text, "answer": "1"} for text in ("good", "bad")]
    keys = {"data.train": "sums", "data.eval": rows, "model": "big", "reward": reward_func}
    with closing(Server(write, "small")) as server:
        result = evaluate(f"{server.address}/v1", keys)
        with pytest.raises(UserError, match="RL recipe"):
            evaluate(f"{server.address}/v1", recipe="dpo")
    assert [result.figures[name] for name in ("reward", "dropped", "length")] == [1, 0.5, 3]
    assert "Too long" in result.episodes[1]["log"][0]["text"]


def test_results_answer_their_calls_and_a_broken_call_stays_text():
    call = {"role": "assistant", "content": str(ToolCall("f", {})) + str(ToolCall("g", {}))}
    broken = {"role": "assistant", "content": "<tool_call>{"}
    results = [{"role": "tool", "content": text} for text in "abc"]
    sent = openai_chat([call, *results[:2], broken, results[2]], may_call=True)
    assert [m["tool_call_id"] for m in sent[1:3]] == [c["id"] for c in sent[0]["tool_calls"]]
    assert sent[3] == broken and sent[4]["role"] == "user"
