import asyncio
import json
import os
import threading
import time
from pathlib import Path

import httpx2
import pytest
import torch

from agentrl_lab.envs import agent_process
from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rollout.engines.local import LocalEngine
from agentrl_lab.rollout.masks import action_spans, join_calls
from agentrl_lab.rollout.metrics import summarise
from agentrl_lab.runs.doctor import diagnose
from agentrl_lab.train import train
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

EXAMPLE = Path(__file__).parents[2] / "examples" / "agents" / "openai_agent.py"
HTTP = httpx2.Client()
DIGIT = {"type": "object", "properties": {"n": {"enum": [1, 2, 3]}}, "required": ["n"]}
DIGIT |= {"additionalProperties": False}
COUNT = {"type": "function", "function": {"name": "count", "parameters": DIGIT}}


def trainer(**keys):
    return build_trainer(load_config("calculator", {"eval.limit": 2} | keys))


def play(rl, count=1):
    torch.manual_seed(0)
    return rl.rollouts.play(rl.policy, rl.rollouts.sources[""].tasks[:count], Sampling(24))


def say(base_url, messages, **more):
    """A blocking call, as an agent on a plain client makes."""
    response = HTTP.post(f"{base_url}/chat/completions", json={"messages": messages, **more})
    return response.json()["choices"][0]["message"]


def user(text):
    return {"role": "user", "content": text}


def test_the_example_plays_the_same_episodes_as_the_tool_environment():
    theirs, ours = play(trainer(agent=EXAMPLE), 24), play(trainer(), 24)
    assert any(len(episode.rewards) > 1 for episode in ours)
    for a, b in zip(theirs, ours, strict=True):
        (got,), (want,) = a.trajectories, b.trajectories
        assert (got.tokens, got.actions, a.reward) == (want.tokens, want.actions, b.reward)


def test_a_reserialised_call_stays_in_one_sequence():
    tools = [{"type": "function", "function": {"name": "calculator"}}]

    async def agent(task, base_url):
        messages = [user(task.query)]
        if calls := (message := say(base_url, messages, tools=tools)).get("tool_calls"):
            function = calls[0]["function"]
            function["arguments"] = json.dumps(json.loads(function["arguments"]), indent=4)
            messages += [message | {"refusal": None}, {"role": "tool", "content": "5"}]
            say(base_url, messages, tools=tools)
        return ""

    rl = trainer(agent=agent)
    episodes = [episode for episode in play(rl, 16) if len(episode.rewards) == 2]
    assert episodes and all(len(episode.trajectories) == 1 for episode in episodes)
    episodes[0].rewards[-1] = 1.0
    assert rl.learn([episodes])["sampler_gap"] < 1e-4


def test_a_changed_history_is_trained_under_its_own_context():
    tools = [{"type": "function", "function": {"name": "calculator"}}]

    async def agent(task, base_url):
        first = [user(task.query)]
        reply = say(base_url, first, tools=tools)
        say(base_url, [*first, reply, user("Sure?")], tools=tools)
        say(base_url, [*first, {"role": "assistant", "content": "Edited."}, user("Sure?")])
        return f"### ANSWER: {task.ground_truth} ###"

    rl = trainer(agent=agent, reward="answer+format")
    (episode,) = play(rl)
    joined, alone = episode.trajectories
    assert (len(joined.replies), len(alone.replies), episode.reward) == (2, 1, 2)
    assert alone.tokens[: alone.actions.index(True)] == rl.policy.chat.prompt(alone.messages[:-1])
    calls = [
        (piece.tokens[:start], piece.tokens[start:end])
        for piece in episode.trajectories
        for start, end in action_spans(piece.actions)
    ]
    assert join_calls(calls) == [(piece.tokens, piece.actions) for piece in episode.trajectories]


def test_calls_at_the_same_time_are_all_answered():
    async def agent(task, base_url):
        asked = (asyncio.to_thread(say, base_url, [user(text)]) for text in "abc")
        return len(await asyncio.gather(*asked))

    (episode,) = play(trainer(agent=agent))
    assert (len(episode.trajectories), episode.env.final_response) == (3, "3")


def test_a_failing_agent_loses_only_its_episode():
    released = threading.Event()

    async def agent(task, base_url):
        row = int(task.source.split()[-1])
        if row == 1:
            return "I never asked."
        say(base_url, [user(task.query)])
        if row == 2:
            raise SystemExit("broken")
        if row == 3:
            released.wait()
        while row == 4:
            say(base_url, [user("Again.")])
        if row == 5:
            raise ConnectionError("the tool's server is down")
        return "fine"

    rl = trainer(agent=agent, agent_timeout=2)
    episodes = play(rl, 6)
    released.set()
    assert [e.end for e in episodes] == ["dropped", "done", "done", "turn_limit", "dropped", "done"]
    causes = ["without calling", "SystemExit: broken", "agent_timeout", None, "is down", None]
    assert all(c in e.log[-1]["text"] for e, c in zip(episodes, causes, strict=True) if c)
    figures = summarise(episodes)
    assert (figures["dropped"], figures["agent_errors"]) == pytest.approx((2 / 6, 2 / 4))


def test_crashing_the_agent_lowers_accuracy_and_is_reported(tmp_path, capsys):
    async def agent(task, base_url):
        say(base_url, [user(task.query)])
        print("A page of output.")
        if int(task.source.split()[-1]) % 2:
            raise KeyError("answer")
        return task.ground_truth

    keys = {"agent": agent, "steps": 4, "eval.limit": 8, "rollout.samples": 2}
    run = train("calculator", keys, out=tmp_path / "run", quiet=True)
    assert all(row["accuracy"] == row["reward"] == 1 - row["agent_errors"] for row in run.metrics)
    assert 0 < run.summary["after"] < 1 and diagnose(run)[0].name == "failing_agent"
    out, err = capsys.readouterr()
    assert not out and err.count("KeyError: 'answer'") == 1


@pytest.mark.parametrize(
    "wanted",
    [
        {"tools": [COUNT], "tool_choice": "required", "parallel_tool_calls": False},
        {"tools": [COUNT], "tool_choice": {"type": "function", "function": {"name": "count"}}},
        {"response_format": {"type": "json_schema", "json_schema": {"schema": DIGIT}}},
    ],
)
def test_a_reply_is_held_to_the_request_and_trained_under_the_same_limits(wanted):
    async def agent(task, base_url):
        message = say(base_url, [user(task.query)], **wanted)
        calls = message.get("tool_calls")
        return json.loads(calls[0]["function"]["arguments"] if calls else message["content"])["n"]

    rl = trainer(agent=agent)
    episodes = rl.rollouts.play(rl.policy, rl.rollouts.sources[""].tasks[:16], Sampling(60, 1.0))
    assert len(answers := {e.env.final_response for e in episodes}) > 1 and answers <= set("123")
    seat = episodes[0].trajectories[0]
    sampled = [p for p, acted in zip(seat.log_probs, seat.actions, strict=True) if acted]
    forced = [p for p, allowed in zip(sampled, seat.allowed, strict=True) if len(allowed) == 1]
    assert len(forced) > len(sampled) / 2 and not any(forced)
    episodes[0].rewards[-1] = 5.0
    metrics = rl.learn([episodes])
    assert metrics["sampler_gap"] < 1e-4 < metrics["grad_norm"]


def test_sampling_ends_at_a_stop():
    async def agent(task, base_url):
        return say(base_url, [user("What is 7+8+5+9?")], stop=["SWER"])["content"]

    episodes = play(trainer(agent=agent), 8)
    assert any("SWER" in episode.trajectories[0].replies[0] for episode in episodes)
    for episode in episodes:
        (reply,) = episode.trajectories[0].replies
        read, _, unread = reply.partition("SWER")
        assert read == episode.env.final_response and len(unread) < 3


def test_only_the_reply_that_a_retrying_client_saw_is_trained(monkeypatch):
    async def agent(task, base_url):
        body = {"messages": [user(task.query)]}
        with pytest.raises(httpx2.TimeoutException):
            HTTP.post(f"{base_url}/chat/completions", json=body, timeout=0.5)
        time.sleep(0.5)  # as clients do before they retry, so the server sees it leave
        gave_up.set()
        return say(base_url, body["messages"])["content"]

    gave_up, generate = threading.Event(), LocalEngine.generate
    monkeypatch.setattr(LocalEngine, "generate", lambda *given: gave_up.wait() and generate(*given))
    (episode,) = play(trainer(agent=agent))
    assert [seat.replies for seat in episode.trajectories] == [[episode.env.final_response]]


def test_judges_read_the_task_and_what_was_returned():
    async def agent(task, base_url):
        say(base_url, [user(task.query)])
        say(base_url, [user("Name this chat.")])
        return "Mine."

    read = []

    def reward(prompts, completions, **_):
        read.append(str(completions))
        return [0.0]

    play(trainer(agent=agent, reward=reward))
    assert "Mine." in read[0]


def test_an_agent_with_no_return_is_refused():
    async def agent(task, base_url):
        say(base_url, [user(task.query)])

    with pytest.raises(UserError, match="must return"):
        trainer(agent=agent)


def test_the_local_address_bypasses_a_proxy(monkeypatch):
    monkeypatch.setattr(os, "environ", {"http_proxy": "http://127.0.0.1:9", "no_proxy": "intranet"})
    agent_process.prepare_variables()
    assert os.environ["no_proxy"] == "intranet,127.0.0.1"


def test_an_agent_that_always_fails_is_named(tmp_path):
    (file := tmp_path / "agent.py").write_text(
        "async def run(task, base_url):\n    return 1 / 0", encoding="utf-8"
    )
    with pytest.raises(UserError, match=r"agent\.py, line 2: ZeroDivisionError"):
        train("calculator", {"agent": file, "eval.limit": 2}, out=tmp_path / "run", quiet=True)
