import pytest

from agentrl_lab.envs import Turn
from tests.agent_recipes import rollouts, trainer

pytestmark = pytest.mark.usefixtures("no_charts")


def test_notes_or_a_window_keep_an_episode_within_its_context():
    plain = rollouts(trainer("context", {"context.notes_every": 0}))
    assert {episode.end for episode in plain} == {"context_limit"}
    for keys in ({}, {"context.notes_every": 0, "context.window": 3}):
        for episode in rollouts(trainer("context", keys)):
            assert episode.end == "done" and len(episode.trajectories) > 2
    (episode,) = rollouts(trainer("context"), 1)
    first, second, *_ = episode.trajectories
    assert second.messages[0]["content"] == f"{episode.task.query}\nNotes: {first.replies[-1]}"
    read = [m["content"] for piece in episode.trajectories for m in piece.messages]
    assert [text for text in read if text.startswith("Page")] == episode.task.info["pages"]


def test_a_managed_environment_is_still_paid_closed_and_readable():
    closed = []

    class Endless:
        state = "mine"

        def __init__(self, task): ...

        def reset(self):
            return self.step({})

        def step(self, replies):
            return Turn({"me": [{"role": "user", "content": "Go on."}]}, reward=1)

        def on_limit(self, limit):
            return Turn(reward=10)

        def close(self):
            closed.append(self)

    keys = {"env": Endless, "context.notes_every": 1, "rollout.max_turns": 5}
    (episode,) = rollouts(trainer("rlvr", keys | {"rollout.max_new_tokens": 2}), 1)
    assert (episode.rewards, episode.env.state, len(closed)) == ([1, 1, 0, 1, 10], "mine", 1)
