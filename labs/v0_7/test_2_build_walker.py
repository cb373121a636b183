"""Graded tests for the BabyAI training loop. A small random model stands in for SmolLM2."""

import random
from unittest.mock import patch

import torch
from torch.optim.optimizer import register_optimizer_step_pre_hook

from agentrl_lab import exercise as marks
from agentrl_lab.course.expect import call, expect, gradient, require
from agentrl_lab.course.expect_updates import Recorder
from agentrl_lab.course.grading import Mistake
from agentrl_lab.course.walk_stand_in import stand_in
from agentrl_lab.minimal import babyai, walker

SHORT, LONG = "go to a red key\nnothing", "go to the red ball\nred ball forward two left one"
TEXTS = [SHORT, LONG, SHORT, "go to the blue box\nwall forward one"]
GROUP = [(["a", "b"], [2, 2], 1.0), (["a", "c", "a", "b"], [0, 1, 2, 2], 1.0), (["a"], [1], 0.0)]


def test_the_policy(move_log_probs):
    model, tokenizer = stand_in()

    def alone(ending="\nMove:", words=walker.WORDS, whole=False, shift=False):
        """Each text by itself. With `shift`, after the padding that it would have in the batch."""
        rows, width = [], len(tokenizer.encode(LONG + ending))
        for text in TEXTS:
            ids = tokenizer.encode(text + ending)
            pads = shift * (width - len(ids))
            attention = torch.tensor([[0] * pads + [1] * len(ids)])
            logits = model(torch.tensor([[0] * pads + ids]), attention_mask=attention).logits[0, -1]
            moves = tokenizer.convert_tokens_to_ids(words)
            rows.append(logits.log_softmax(0)[moves] if whole else logits[moves].log_softmax(0))
        return torch.stack(rows)

    want, shifted = alone(), alone(shift=True)
    mistakes = {
        'Add "\\nMove:" to each text.': alone(ending=""),
        "Keep the space before each word.": alone(words=["left", "right", "forward"]),
        "Choose the three logits first, and take the softmax over those alone.": alone(whole=True),
        "The padding has shifted the positions. Pass position_ids.": shifted,
        "Return log-probabilities, and not probabilities.": want.exp(),
        "Return a row for every text, also for a repeated one.": want[[0, 1, 3]],
    }
    calls = []
    model.register_forward_hook(lambda _, __, output: calls.append(output.logits.shape))
    got = move_log_probs(model, tokenizer, list(TEXTS))
    if (
        isinstance(got, torch.Tensor)
        and got.shape == want.shape
        and torch.allclose(got[1], want[1], atol=1e-4)
        and not any(torch.allclose(got, w, atol=1e-4) for w in (want, shifted))
    ):
        raise Mistake("Only the longest text is right. Pad on the left, and pass attention_mask.")
    expect(got, want, "four texts, of which two are equal", mistakes)
    gradient(got, model.get_input_embeddings().weight)
    (rows, columns, _), *_ = calls
    require(len(calls) == 1, f"You ran the model {len(calls)} times. Run it once, on a batch.")
    if rows != 3:
        raise Mistake(f"You ran {rows} rows for 3 different texts. Run each text once.")
    if columns != 1:
        raise Mistake("The model made logits for every column. Pass logits_to_keep=1.")


def test_the_two_parts(move_advantages):
    def compared(*values):
        values = torch.tensor(values, dtype=torch.float32)
        return (values - values.mean()) / (values.std() + 1e-9)

    def of_steps(*returns):
        """The moves from "a" are 0, 2, 4 and 6, and those from "b" are 1 and 5."""
        result = torch.zeros(7)
        for places in [0, 2, 4, 6], [1, 5]:
            result[places] = compared(*(returns[place] for place in places))
        return result

    of_episodes = compared(1.0, 1.0, 0.0)[[0, 0, 1, 1, 1, 1, 2]]
    for gamma in 0.5, 0.9:
        steps = of_steps(gamma, 1, gamma**3, gamma**2, gamma, 1, 0)
        mistakes = {
            "Add each move's step advantage.": of_episodes,
            "Add its episode's advantage to each move.": steps,
            "You did not discount the returns.": of_episodes + of_steps(1.0, 1, 1, 1, 1, 1, 0),
            "You discount by the moves before. Count those that follow.": of_episodes
            + of_steps(1, gamma, 1, gamma, gamma**2, gamma**3, 0),
            "Compare the episodes' rewards once each, and not once for each move.": steps
            + compared(1.0, 1, 1, 1, 1, 1, 0),
        }
        got = call(move_advantages, GROUP, gamma)
        case = f"two wins in 2 and 4 moves and a loss, with a gamma of {gamma}"
        expect(got, of_episodes + steps, case, mistakes, atol=1e-3)
        require(isinstance(got, torch.Tensor), "Return a tensor.")


def test_an_idle_group(move_advantages):
    lost = [(["a", "b"], [0, 1], 0.0), (["a"], [2], 0.0)]
    expect(move_advantages(lost, 0.8), [0, 0, 0], "two episodes that both lost")


def test_the_loss_and_its_gradient(walker_loss):
    logits = torch.tensor([[0.0, 1, 2], [3, 0, 0], [0, 0, 1], [1, 2, 0]], requires_grad=True)
    log_probs, moves = logits.log_softmax(dim=1), [2, 1, 0, 0]
    advantages = torch.tensor([1.0, -2, 0.5, 3])
    gain = (advantages * log_probs[[0, 1, 2, 3], moves]).mean()
    terms = -log_probs.exp() * log_probs
    for bonus in 0.3, 1.0:
        extra = bonus * terms.sum(dim=1).mean()
        mistakes = {
            "Your sign is flipped.": gain + extra,
            "Your entropy has the wrong sign. More entropy must lower the loss.": extra - gain,
            "You left out the entropy.": -gain,
            "Add up the entropy's three terms. You took their mean.": -gain - extra / 3,
            "Take the mean over the moves, and not the sum.": -4 * (gain + extra),
        }
        got = call(walker_loss, log_probs, moves, advantages, bonus)
        expect(got, -gain - extra, f"four moves and a bonus of {bonus}", mistakes)
        mistakes = {"No gradient flows through your entropy.": gradient(-gain, logits)}
        expect(gradient(got, logits), gradient(-gain - extra, logits), "the gradient", mistakes)


class Watch:
    """Runs the loop, and keeps each step's episodes, optimiser, rate and gradient."""

    def __init__(self, train_walker, steps):
        self.model, self.tokenizer = stand_in()
        self.seeds, self.episodes, self.logged, self.optimizers, self.rates = [], [], [], [], []
        self.recorders = []
        random.seed(0)
        with (
            patch.dict(marks.stand_ins, play_rooms=self.play),
            register_optimizer_step_pre_hook(self.before_step),
        ):
            train_walker(self.model, self.tokenizer, list(range(50)), self.logged.append, steps)

    def play(self, policy, seeds):
        def checked(texts):
            if (probs := policy(texts)).requires_grad:
                raise Mistake("Play under torch.no_grad(). Each call's graph takes much memory.")
            if (probs < 0).any():
                raise Mistake("The policy must give probabilities. Use .exp().")
            return probs

        self.seeds.append(list(seeds))
        self.episodes.append(babyai.play_rooms.__wrapped__(checked, seeds))
        return self.episodes[-1]

    def before_step(self, optimizer, *_):
        if not isinstance(optimizer, Recorder):
            self.optimizers.append(optimizer)
            self.rates.append(optimizer.param_groups[0]["lr"])
            self.recorders.append(Recorder(self.model, lr=0))
            self.recorders[-1].step()

    def loss(self, step, gamma=0.8, bonus=0.3, size=8):
        episodes = self.episodes[step]
        groups = [episodes[start : start + size] for start in range(0, 32, size)]
        advantages = torch.cat([walker.move_advantages(group, gamma) for group in groups])
        texts, moves = ([x for episode in episodes for x in episode[part]] for part in (0, 1))
        return lambda model: walker.walker_loss(
            walker.move_log_probs(model, self.tokenizer, texts), moves, advantages, bonus
        )


def test_five_steps(train_walker):
    run = Watch(train_walker, 5)
    require(len(run.seeds) == 5, f"Call play_rooms once a step. You made {len(run.seeds)} calls.")
    for seeds in run.seeds:
        if len(set(seeds)) != 4 or seeds != [seed for seed in seeds[::8] for _ in range(8)]:
            raise Mistake("Give play_rooms 4 different seeds, each 8 times in a row.")
    require(run.seeds[0] != run.seeds[1], "Choose new rooms in each step.")
    means = [sum(reward for *_, reward in episodes) / 32 for episodes in run.episodes]
    expect(run.logged, means, "the logged rewards")
    require(len(run.rates) == 5, f"Expected 5 calls of optimizer.step(), but got {len(run.rates)}.")
    if len(set(run.optimizers)) > 1:
        raise Mistake("You make a new optimiser in each step. Make it once, before the loop.")
    require(isinstance(run.optimizers[0], torch.optim.Adam), "Use Adam.")
    mistakes = {"The rate must rise over the first four steps.": [4] * 5}
    expect([1e5 * rate for rate in run.rates], [1, 2, 3, 4, 4], "the rates, times 1e5", mistakes)
    if run.model.get_input_embeddings().weight.requires_grad:
        raise Mistake("Freeze the input embeddings with requires_grad_(False).")
    for step, recorder in enumerate(run.recorders[:2]):
        mistakes = {
            "Compare each episode with the 8 of its own room only.": run.loss(step, size=32),
            "Use a gamma of 0.8.": run.loss(step, gamma=1.0),
            "Use a bonus of 0.3.": run.loss(step, bonus=0.0),
        }
        if step:
            mistakes["Earlier gradients are added to this one. Call optimizer.zero_grad()."] = (
                lambda model: run.loss(1)(model) + left_over(model, run.recorders[0])
            )
        recorder.expect(1, run.loss(step), mistakes)


def test_a_large_gradient(train_walker):
    def large(*arguments, **named):
        return 1000 * walker.walker_loss.__wrapped__(*arguments, **named)

    with patch.dict(marks.stand_ins, walker_loss=large):
        recorders = Watch(train_walker, 1).recorders
    if any(recorder.steps[0][1].norm() > 1.001 for recorder in recorders):
        raise Mistake("Clip the gradient's norm at 1, between backward() and step().")


def left_over(model, recorder):
    """A loss whose gradient is the one that `recorder` kept."""
    return torch.nn.utils.parameters_to_vector(model.parameters()) @ recorder.steps[0][1]
