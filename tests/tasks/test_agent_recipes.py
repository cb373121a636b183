import random

import pytest

from agentrl_lab.data.registry import GENERATED
from agentrl_lab.lm.loading import BUNDLED
from agentrl_lab.tasks import functions, house
from agentrl_lab.train import evaluate, train
from agentrl_lab.train.pretrain import agents
from tests.agent_recipes import SMALL, rollouts, trainer

pytestmark = pytest.mark.usefixtures("no_charts")


@pytest.mark.parametrize(
    "recipe", ["search", "code", "long-horizon", "context", "rubric", "distill"]
)
def test_each_recipe_trains_on_what_it_sampled_and_evaluates(tmp_path, recipe):
    run = train(recipe, SMALL, out=tmp_path, quiet=True)
    assert run.metrics[0]["grad_norm"] > 0 and run.metrics[0]["sampler_gap"] < 1e-4
    assert evaluate(run.path).figures[run.summary["metric"]] == run.summary["after"]


def test_the_bundled_weights_are_small():
    files = [file for folder in BUNDLED.values() for file in folder.iterdir()]
    assert sum(file.stat().st_size for file in files) < 30e6


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("facts", lambda task: str(sorted(task.info["documents"]))),
        ("small-functions", lambda task: task.query),
        ("houses", lambda task: str(task.info["route"])),
        ("diaries", lambda task: str(task.info["pages"])),
        ("favours", lambda task: task.query),
        ("cipher", lambda task: str(sorted(task.query.split()))),
    ],
)
def test_held_out_tasks_are_new(name, key):
    draw = GENERATED[name, "prompts"].generate
    assert not {*map(key, draw(1000, held_out=False))} & {*map(key, draw(100, held_out=True))}


def test_pretraining_reads_the_tokens_that_play_gives():
    rl = trainer("search")
    for seat in (e.trajectories[0] for e in rollouts(rl, 8) if not e.truncated):
        written = rl.policy.chat.conversation(seat.messages, [{"name": "search"}])
        assert written == (seat.tokens, seat.actions)
    assert all(any(mask) for _, mask in agents.documents(random.Random(0), rl.policy.chat))


class Careful(random.Random):
    def random(self):
        return 0.99


def test_every_task_can_be_won():
    rng = random.Random(0)
    for name, task in ("code", functions), ("long-horizon", house):
        for _ in range(40):
            shown = agents.demonstrate(
                agents.SUBJECTS[name], task.draw_task(rng, held_out=True), Careful()
            )
            assert shown.scores["accuracy"] == 1
            assert name == "code" or len(shown.chats) in house.FEWEST_TURNS
