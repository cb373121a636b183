"""The builds: their graders name mistakes, and their loops agree with the general trainers."""

import ast
import copy
import textwrap

import pytest
import torch
from torch import nn
from torch.nn.utils import parameters_to_vector

from agentrl_lab.classic.experience import play_episodes
from agentrl_lab.classic.ppo import PPOSettings, Samples, ppo_update
from agentrl_lab.classic.reinforce import ReinforceSettings, episode_loss
from agentrl_lab.course.builds import training_data
from agentrl_lab.course.catalogue import PACKAGE, Course
from agentrl_lab.course.expect_updates import Recorder, expect_to_learn
from agentrl_lab.course.grading import Verdict, Wrong, graded_tests, run_test
from agentrl_lab.course.hints import all_hints
from agentrl_lab.course.stubs import solution_text, stub_text
from agentrl_lab.data.tasks import Task
from agentrl_lab.envs import Reply
from agentrl_lab.envs.single_turn import SEAT
from agentrl_lab.lm.sampling import Sampling
from agentrl_lab.minimal import babyai, dapo, dpo, grpo, ppo, reinforce, sft
from agentrl_lab.tasks.babyai import MOVES, BabyAI
from agentrl_lab.train.resolve import load_config
from agentrl_lab.utils.seeds import derive_seed
from tests.course.answers_builds import RIGHT, WRONG
from tests.practice import build_trainer

STAGES = {name: e for name, e in Course.find(PACKAGE).exercises.items() if e.is_stage}
pytestmark = pytest.mark.filterwarnings("ignore")


def body_of(stage, text):
    """The lines of a stage's body, as a slice."""
    (function,) = (f for f in ast.parse(text).body if getattr(f, "name", "") == stage.name)
    return slice(function.body[0].end_lineno, function.end_lineno)


def reference_body(stage):
    text = solution_text(stage)
    return "".join(text.splitlines(keepends=True)[body_of(stage, text)])


def verdict_on(stage, body, folder):
    """With every other stage still a stub, and without training for real."""
    lines = stub_text(stage).splitlines(keepends=True)
    lines[body_of(stage, stub_text(stage))] = [body]
    (path := folder / stage.file.name).write_text("".join(lines), encoding="utf-8")
    failures = []
    for test in (test for test in graded_tests(stage) if not hasattr(test, "trains")):
        try:
            run_test(test, path, failures)
        except Wrong as failure:
            failures.append(failure)
    return Verdict.of(failures)


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_is_graded_alone(name, tmp_path):
    stage = STAGES[name]
    assert verdict_on(stage, "    raise NotImplementedError\n", tmp_path).state == "not started"
    assert verdict_on(stage, "    pass\n", tmp_path).state == "failed"
    assert verdict_on(stage, reference_body(stage), tmp_path) == Verdict("passed")
    assert len(all_hints(stage)) == 3


@pytest.mark.parametrize("name", STAGES)
def test_wrong_answers_are_named(name, tmp_path):
    body = reference_body(STAGES[name])
    for old, new, diagnosis in WRONG[name]:
        assert old in body
        verdict = verdict_on(STAGES[name], body.replace(old, new), tmp_path)
        assert diagnosis in " ".join(verdict.reasons), (new, verdict)


@pytest.mark.parametrize("name", RIGHT)
def test_another_way_passes(name, tmp_path):
    body = textwrap.indent(textwrap.dedent(RIGHT[name]), "    ")
    assert verdict_on(STAGES[name], body, tmp_path) == Verdict("passed")


def test_a_loop_that_does_not_learn_fails():
    with pytest.raises(Wrong, match=r"accuracy is 0\.5\d*\. The goal is 0\.9"):
        expect_to_learn(lambda *_: None, "train_grpo")


def test_the_builds_are_short_and_add_300_lines():
    sources = {stage.source for stage in STAGES.values()}
    assert len(sources) == 10
    assert all(len(source.read_bytes().splitlines()) < 100 for source in sources)
    lines = [line for stage in STAGES.values() for line in reference_body(stage).splitlines()]
    assert sum(line.strip()[:1] not in ("", "#") for line in lines) >= 300


def trainer_of(recipe, keys=None):
    torch.manual_seed(derive_seed(0, 0))
    return build_trainer(load_config(recipe, {"eval.limit": 2} | (keys or {})))


def gradient_in(model):
    return parameters_to_vector(weight.grad for weight in model.parameters())


def assert_close(got, want):
    assert want.norm() > 0
    assert (got - want).norm() < 1e-3 * want.norm()


def test_reinforce_has_the_trainers_gradient():
    trainer = trainer_of("cartpole-reinforce")
    agent, episodes = trainer.network, play_episodes(trainer.envs, trainer.network, seed=0)
    optimizer = Recorder(policy := copy.deepcopy(agent.actor))
    plain = [(e.observations, e.actions, e.rewards.tolist()) for e in episodes]
    reinforce.reinforce_update(policy, optimizer, plain, gamma=0.99)
    episode_loss(agent, episodes, ReinforceSettings()).backward()
    assert_close(optimizer.steps[0][1], gradient_in(agent.actor))


def test_ppo_has_the_trainers_gradient():
    agent = trainer_of("cartpole-ppo").network
    networks = copy.deepcopy(nn.ModuleList([agent.actor, agent.critic]))
    batch = {"observation": torch.randn(32, 4), "action": torch.randint(2, (32,))}
    batch |= {"log_prob": -torch.rand(32) - 0.2, "advantage": torch.randn(32)}
    batch |= {"return": torch.randn(32)}
    ppo.ppo_epochs(*networks, ours := Recorder(networks), batch, epochs=1, size=32)
    theirs = Recorder(nn.ModuleList([agent.actor, agent.critic]))
    ppo_update(agent, theirs, Samples(*batch.values()), PPOSettings(max_grad_norm=1e9))
    assert_close(ours.steps[0][1], theirs.steps[0][1])


def test_sft_has_the_trainers_gradient():
    trainer = trainer_of("sft")
    model, tokenizer = copy.deepcopy(trainer.network), trainer.model.chat.tokenizer
    rows = [sft.chat_row(tokenizer, chat) for chat in training_data("sft")[:8]]
    sft.sft_update(model, optimizer := Recorder(model), rows)
    trainer.means(trainer.examples[:8])
    assert_close(optimizer.steps[0][1], gradient_in(trainer.network))


def test_dpo_has_the_trainers_gradient():
    trainer = trainer_of("dpo")
    reference = copy.deepcopy(trainer.network)
    trainer.step()  # so that the model differs from its reference
    trainer.network.zero_grad()
    model = copy.deepcopy(trainer.network)
    rows = dpo.pair_rows(trainer.model.chat.tokenizer, training_data("dpo")[:8])
    dpo.dpo_update(model, reference, optimizer := Recorder(model), *rows, beta=0.3)
    trainer.means(trainer.examples[:8])
    assert_close(optimizer.steps[0][1], gradient_in(trainer.network))


@pytest.mark.parametrize("recipe", ["rlvr", "calculator"])
def test_grpo_has_the_trainers_gradient_over_two_epochs(recipe):
    trainer = trainer_of(recipe, {"algo.epochs": 2, "optim.max_grad_norm": 1e9})
    model, tasks = copy.deepcopy(trainer.policy.model), trainer.evaluator.tasks
    episodes = trainer.rollouts.play(
        trainer.policy, [task for task in tasks for _ in range(8)], Sampling(56)
    )
    rows = [(t.tokens, t.actions) for t in (episode.seats["assistant"] for episode in episodes)]
    advantages = grpo.row_advantages([float(episode.reward) for episode in episodes], size=8)
    grpo.grpo_update(model, ours := Recorder(model, lr=0.01), rows, advantages, epochs=2)
    in_parts = Recorder(copy.deepcopy(trainer.policy.model))
    dapo.accumulate_update(in_parts.model, in_parts, rows, advantages, budget=200)
    trainer.optimizer = theirs = Recorder(trainer.policy.model, lr=0.01)
    trainer.learn([episodes[:8], episodes[8:]])
    assert len(theirs.steps) == 2
    for (_, got), (_, want) in zip(ours.steps, theirs.steps, strict=True):
        assert_close(got, want)
    first = theirs.steps[0][1]
    assert_close(in_parts.steps[0][1], first / first.norm().clamp(min=1))


def test_babyai_plays_as_the_librarys_environment_does():
    torch.manual_seed(0)
    episodes = babyai.play_rooms(lambda texts: torch.ones(len(texts), 3), list(range(60)))
    assert {reward for *_, reward in episodes} == {0, 1}
    for seed, (texts, moves, reward) in enumerate(episodes):
        env = BabyAI(Task("", "", info={"level": "GoToLocalS6N2", "seed": seed}))
        turn = env.reset()
        for text, move in zip(texts, moves, strict=True):
            assert turn.ask[SEAT][-1]["content"] == text
            turn = env.step({SEAT: Reply(MOVES[move], 1)})
        assert (turn.reward or 0, bool(turn.ask)) == (reward, False)
