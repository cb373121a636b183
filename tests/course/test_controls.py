"""The controls that stand beside the tiny results, and the experiments that run them."""

import copy

import pytest
import torch

from agentrl_lab.course.controls import (
    LogitBias,
    best_episodes,
    best_logit_bias,
    bias_slopes,
    by_seat,
    rejection_sampling,
)
from agentrl_lab.course.trials import Experiment, print_figures
from agentrl_lab.data import Task
from agentrl_lab.envs import ToolEnv
from agentrl_lab.lm.loading import load_policy
from agentrl_lab.rewards import answer
from agentrl_lab.rl import RLTrainer, Rollouts
from agentrl_lab.rollout.trajectory import Episode, Trajectory
from agentrl_lab.tasks.word_problems import faulty_calculator, word_problem_tasks
from agentrl_lab.tools import Toolbox, ToolCall, calculator
from agentrl_lab.utils.event_loop import wait_for_all

TASKS = word_problem_tasks(8, held_out=False)


def make_trainer(seed=0, reward=answer):
    torch.manual_seed(seed)
    policy, toolbox = load_policy("tiny", "cpu"), Toolbox([calculator])
    sizes = {"tasks_per_step": 2, "group_size": 4, "max_new_tokens": 24, "max_turns": 4}
    rollouts = Rollouts(TASKS, lambda task: ToolEnv(task, toolbox), [reward], seed=seed, **sizes)
    return RLTrainer(policy, rollouts, optimizer=torch.optim.Adam(policy.parameters(), 1e-4))


def test_a_bias_changes_one_logit_and_is_taken_off_again():
    policy, ids = load_policy("tiny", "cpu"), torch.tensor([[5, 6, 7]])
    plain = policy.model(input_ids=ids).logits
    with pytest.raises(KeyboardInterrupt), LogitBias(9, 1.5).on(policy):
        change = policy.model(input_ids=ids).logits - plain
        raise KeyboardInterrupt
    want = torch.zeros_like(plain).index_fill(2, torch.tensor([9]), 1.5)
    torch.testing.assert_close(change, want, atol=1e-4, rtol=0)
    assert torch.equal(policy.model(input_ids=ids).logits, plain)


def test_the_search_finds_the_call_and_changes_no_weight():
    trainer = make_trainer()
    policy, rollouts = trainer.policy, trainer.rollouts
    weights = copy.deepcopy(policy.model.state_dict())
    bias = best_logit_bias(policy, rollouts, TASKS, n_tokens=2)
    torch.testing.assert_close(policy.model.state_dict(), weights, atol=0, rtol=0)
    assert all(weight.grad is None for weight in policy.parameters())
    assert rollouts.evaluate(policy, TASKS)["accuracy"] < 0.2
    with bias.on(policy):
        assert rollouts.evaluate(policy, TASKS)["accuracy"] > 0.8


def test_a_slope_has_the_sign_of_the_reward():
    trainer = make_trainer(reward=lambda attempt: -attempt.scores["tool_calls"])
    slopes = bias_slopes(trainer.policy, trainer.rollouts, TASKS)
    assert trainer.policy.chat.text([int(slopes.argmin())], show_control=True) == "<tool_call>"


def test_no_bias_is_chosen_if_none_helps():
    trainer = make_trainer(reward=lambda attempt: 0.0)
    assert best_logit_bias(trainer.policy, trainer.rollouts, TASKS[:1], n_tokens=1).amount == 0


@pytest.mark.parametrize(
    ("rewards", "kept"),
    [([1, 0, 1, 0.5], [1, 1]), ([1, 1], [1, 1]), ([-0.2, 0], [0]), ([0, 0], []), ([], [])],
)
def test_the_best_episodes_are_kept_unless_all_failed(rewards, kept):
    group = [Episode(Task("", ""), rewards=[reward]) for reward in rewards]
    assert [episode.reward for episode in best_episodes(group)] == kept


def test_in_self_play_only_the_winners_replies_are_kept():
    def game(number, first):
        seats = {"first": Trajectory([number, 1]), "second": Trajectory([number, 2])}
        return Episode(TASKS[0], seats, [0.0], seat_rewards={"first": [first], "second": [-first]})

    groups = by_seat([[game(0, first=1.0), game(1, first=-1.0)]])
    kept = [episode for group in groups for episode in best_episodes(group)]
    assert [seat.tokens for e in kept for seat in e.trajectories] == [[0, 1], [1, 2]]


def test_rejection_sampling_has_the_budget_of_rl_and_samples_before_it_learns():
    updates_so_far = []

    def reward(attempt):
        updates_so_far.append(len(updates))
        return answer(attempt)

    trainer, updates = make_trainer(reward=reward), []
    trainer.optimizer.register_step_post_hook(lambda *_: updates.append(1))
    prompt = trainer.policy.chat.prompt(
        [{"role": "user", "content": TASKS[0].query}], [calculator.schema]
    )
    (call,) = trainer.policy.chat.tokenizer.encode("<tool_call>")

    def chance_of_a_call():
        return trainer.policy.model(torch.tensor([prompt])).logits[0, -1].softmax(-1)[call].item()

    before = chance_of_a_call()
    rejection_sampling(trainer, steps=3)
    assert updates_so_far == [0] * (3 * 2 * 4) and len(updates) == 3
    assert chance_of_a_call() > before + 0.05


def test_an_experiment_has_every_seed_and_never_tunes_on_held_out_tasks(monkeypatch, capsys):
    tuned = []

    def choose(policy, rollouts, tasks, temperature):
        tuned.extend(tasks)
        return LogitBias(0, 0.0)

    monkeypatch.setattr("agentrl_lab.course.trials.best_logit_bias", choose)
    experiment = Experiment(word_problem_tasks(2, held_out=True), steps=1, seeds=(0, 1))
    rows = experiment.controls(make_trainer) | {"RL": experiment.train(make_trainer)}
    assert tuned == TASKS[:2]
    print_figures(rows, "accuracy")
    lines = capsys.readouterr().out.splitlines()
    assert [line.count(".") for line in lines] == [0, 1, 1, 1, 2, 2]


def test_the_faulty_calculator_errs_as_often_as_it_says():
    toolbox = Toolbox([faulty_calculator(0.3, seed=0)])
    calls = [[ToolCall("calculator", {"expression": text})] for text in ["6*7"] * 300 + ["1/0"]]
    *results, failed = (each.text for (each,) in wait_for_all(map(toolbox.run, calls)))
    assert results.count("42") / 300 == pytest.approx(0.7, abs=0.06)
    assert set(map(int, results)) == set(range(42, 52)) and failed.startswith("Error")
