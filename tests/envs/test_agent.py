import asyncio
import json
import threading
from pathlib import Path

import httpx2
import pytest
import torch

from agentrl_lab.errors import UserError
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.rollout.masks import action_spans, join_calls
from agentrl_lab.rollout.metrics import summarise
from agentrl_lab.train import train
from agentrl_lab.train.resolve import load_config
from tests.practice import build_trainer

EXAMPLE = Path(__file__).parents[2] / "examples" / "agents" / "openai_agent.py"
HTTP = httpx2.Client()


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
        return [] if row == 5 else "fine"

    rl = trainer(agent=agent, agent_timeout=2)
    episodes = play(rl, 6)
    released.set()
    assert [e.end for e in episodes] == [*["dropped"] * 3, "turn_limit", "dropped", "done"]
    causes = ["without calling", "SystemExit: broken", "agent_timeout", None, "as text", None]
    assert all(c in e.log[-1]["text"] for e, c in zip(episodes, causes, strict=True) if c)
    assert summarise(episodes)["dropped"] == pytest.approx(4 / 6)


def test_an_agent_that_always_fails_is_named(tmp_path):
    (file := tmp_path / "agent.py").write_text(
        "async def run(task, base_url):\n    1 / 0", encoding="utf-8"
    )
    with pytest.raises(UserError, match=r"agent\.py, line 2: ZeroDivisionError"):
        train("calculator", {"agent": file, "eval.limit": 2}, out=tmp_path / "run", quiet=True)
