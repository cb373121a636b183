"""Graded tests for the DAPO build. Each takes one of your stages as its argument."""

import itertools

import torch

from agentrl_lab.course.builds import pretrained
from agentrl_lab.course.expect import expect, require
from agentrl_lab.course.expect_updates import (
    Recorder,
    expect_short_run,
    expect_to_learn,
    toy_log_probs,
    toy_model,
)
from agentrl_lab.course.grading import Mistake, trains

TASKS = [(f"What is 1+{number}?", str(number + 1)) for number in range(8)]
IDLE, USEFUL = [1.0] * 8, [1.0] + [0.0] * 7


def test_idle_groups_are_replaced(sample_useful_groups):
    paid = []
    script = itertools.chain(IDLE, USEFUL, IDLE, USEFUL, itertools.cycle(USEFUL))

    def reward(text, truth):
        paid.append(next(script))
        return paid[-1]

    rows, rewards, mean = sample_useful_groups(*pretrained(), TASKS, reward, 2)
    idle = {"You kept a group whose rewards are all equal.": IDLE + USEFUL}
    expect(rewards, USEFUL * 2, "2 wanted groups, where the first and third are idle", idle)
    expect(len(rows), 16, "the number of rows")
    expect(len(paid), 32, "the replies sampled in rounds of 2, 1 and 1 groups")
    kept = {"Your mean counts only the kept groups, so it hides the model's progress.": 1 / 8}
    expect(mean, 18 / 32, "the mean reward", kept)


def test_sampling_gives_up_after_four_rounds(sample_useful_groups):
    texts = []
    got = sample_useful_groups(*pretrained(), TASKS, lambda text, _: texts.append(text) or 1, 1)
    require(tuple(got) == ([], [], 1), "With only idle groups, return [], [] and the mean.")
    expect(len(texts), 32, "the replies sampled in 4 rounds of one idle group")


def test_micro_batches(split_by_tokens):
    lengths = [5, 2, 9, 2, 30, 3, 5]
    parts = split_by_tokens([([1] * n, [True] * n) for n in lengths], 10)
    require(sorted(itertools.chain(*parts)) == list(range(7)), "Use each row's number once.")
    require(all(parts), "You made an empty micro-batch.")
    for sizes in ([lengths[number] for number in part] for part in parts):
        if len(sizes) > 1 and len(sizes) * max(sizes) > 10:
            raise Mistake(f"Rows of the lengths {sizes} exceed a budget of 10, with their padding.")
    require(len(parts) == 4, f"4 micro-batches are enough, but you made {len(parts)}. Sort first.")


def test_the_budget_counts_padding(split_by_tokens):
    if len(split_by_tokens([([1] * n, [True] * n) for n in (1, 1, 8)], 10)) == 1:
        raise Mistake("Rows of 1, 1 and 8 tokens take 24 with their padding. The budget was 10.")


def test_the_gradient_of_the_whole_batch(accumulate_update):
    rows = [
        ([3, 5, 0, 7, 2, 9, 4], [False, False, True, True, False, True, True]),
        ([6, 8, 1], [False, False, True]),
        ([6, 8, 12, 10], [False, False, True, True]),
    ]
    advantages, model, sizes = torch.tensor([1.0, -1.5, 0.5]), toy_model(), []

    def loss(weights):
        def of(model):
            totals = [toy_log_probs(model, ids)[torch.tensor(on[1:])].sum() for ids, on in rows]
            return -(torch.stack(totals) * advantages * torch.tensor(weights)).sum()

        return of

    optimizer = Recorder(model)
    watch = model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: sizes.append(inputs[0].numel())
    )
    for _ in range(2):
        accumulate_update(model, optimizer, rows, advantages, 8)
    watch.remove()
    mistakes = {
        "You divided each micro-batch by its own tokens. Divide by those of the whole batch.": loss(
            [1 / 4, 1 / 3, 1 / 3]
        ),
        "Only the last micro-batch counted. Call zero_grad once, before them.": loss([1 / 7, 0, 0]),
    }
    optimizer.expect(2, loss([1 / 7] * 3), mistakes)
    require(max(sizes) <= 8, f"You ran the model on {max(sizes)} tokens. The budget was 8.")
    require(optimizer.steps[0][1].norm() < 1.001, "Clip the gradient's norm at 1 before the step.")


def test_two_steps(train_dapo):
    first, _ = expect_short_run(train_dapo, "train_dapo")
    require(0.05 < first < 0.95, f"The first mean reward is near 0.5. You logged {first:.3g}.")


def test_a_step_with_no_useful_group(train_dapo):
    logged = []
    train_dapo(*pretrained(), TASKS, lambda text, truth: 1, logged.append, steps=1)
    expect(logged, [1], "the log of a step in which every reply is right")


@trains
def test_it_learns_sums(train_dapo):
    expect_to_learn(train_dapo, "train_dapo")
